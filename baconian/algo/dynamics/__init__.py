"""Models of the dynamics, reward and terminal functions, and models as environments."""

from baconian.algo.dynamics.ensemble import ModelEnsemble
from baconian.algo.dynamics.env import DynamicsEnvWrapper
from baconian.algo.dynamics.equations import EquationsModel, UniformRandomDynamicsModel
from baconian.algo.dynamics.gaussian_process import GaussianProcessDynamicsModel
from baconian.algo.dynamics.learned_funcs import LearnedRewardFunc, LearnedTerminalFunc
from baconian.algo.dynamics.linear import LinearDynamicsModel, LinearRegressionDynamicsModel
from baconian.algo.dynamics.local_linear import LocalLinearDynamicsModel
from baconian.algo.dynamics.mixture_prior import GaussianMixtureDynamicsPrior
from baconian.algo.dynamics.model import (
    DynamicsModel,
    GlobalDynamicsModel,
    LocalDynamicsModel,
    TrainableDynamicsModel,
)
from baconian.algo.dynamics.networks import (
    ContinuousMLPGlobalDynamicsModel,
    ProbabilisticEnsembleModel,
)
from baconian.algo.dynamics.regressor import Fitting
from baconian.algo.dynamics.rewards import (
    CostFunc,
    PendulumRewardFunc,
    QuadraticCostFunc,
    RandomRewardFunc,
    RewardFunc,
    RewardFuncCostWrapper,
)
from baconian.algo.dynamics.terminals import (
    FixedEpisodeLengthTerminalFunc,
    RandomTerminalFunc,
    TerminalFunc,
)
from baconian.algo.dynamics.world_env import WorldEnv

__all__ = [
    "ContinuousMLPGlobalDynamicsModel",
    "CostFunc",
    "DynamicsEnvWrapper",
    "DynamicsModel",
    "EquationsModel",
    "Fitting",
    "FixedEpisodeLengthTerminalFunc",
    "GaussianMixtureDynamicsPrior",
    "GaussianProcessDynamicsModel",
    "GlobalDynamicsModel",
    "LearnedRewardFunc",
    "LearnedTerminalFunc",
    "LinearDynamicsModel",
    "LinearRegressionDynamicsModel",
    "LocalDynamicsModel",
    "LocalLinearDynamicsModel",
    "ModelEnsemble",
    "PendulumRewardFunc",
    "ProbabilisticEnsembleModel",
    "QuadraticCostFunc",
    "RandomRewardFunc",
    "RandomTerminalFunc",
    "RewardFunc",
    "RewardFuncCostWrapper",
    "TerminalFunc",
    "TrainableDynamicsModel",
    "UniformRandomDynamicsModel",
    "WorldEnv",
]
