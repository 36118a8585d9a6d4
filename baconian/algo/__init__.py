"""Algorithms, and the policies, value functions, models and losses that they are made of."""

import baconian.tf  # noqa: F401 - first, for its quick import of TensorFlow
from baconian.algo.algo import (
    Algo,
    ModelFreeAlgo,
    OffPolicyAlgo,
    OnPolicyAlgo,
    PolicyBasedAlgo,
    SamplingPlan,
    ValueBasedAlgo,
)
from baconian.algo.awr import AWR
from baconian.algo.ddpg import DDPG, TD3
from baconian.algo.dqn import DQN
from baconian.algo.dyna import Dyna
from baconian.algo.encoders import AtariEncoder, Encoder, ImageEncoder, RecurrentEncoder
from baconian.algo.exploration import (
    ConstantBonus,
    ContrastiveRandomWalk,
    ExplorationBonus,
    RandomNetworkDistillation,
)
from baconian.algo.exploration.epsilon import EpsilonGreedy, ExplorationStrategy
from baconian.algo.ilqr import ILQR, iLQRAlgoWrapper
from baconian.algo.learners.model_based import ModelBasedAlgo
from baconian.algo.learners.sample_processor import SampleProcessor
from baconian.algo.mbpo import MBPO
from baconian.algo.memory import (
    BaseReplayBuffer,
    PrioritisedReplayBuffer,
    UniformRandomReplayBuffer,
)
from baconian.algo.model_ensemble import ModelEnsembleAlgo
from baconian.algo.mpc import ModelPredictiveControl
from baconian.algo.mpo import MPO
from baconian.algo.planning.lqr import LQRPolicy, iLQRPolicy
from baconian.algo.policy import (
    BernoulliMLPPolicy,
    CategoricalMLPPolicy,
    ConstantActionPolicy,
    DeterministicMLPPolicy,
    DeterministicPolicy,
    MultivariateNormalMLPPolicy,
    NormalDistributionMLPPolicy,
    Policy,
    SquashedNormalMLPPolicy,
    StochasticPolicy,
    UniformRandomPolicy,
)
from baconian.algo.ppo import PPO
from baconian.algo.rdpg import RDPG, RSVG
from baconian.algo.sac import SAC
from baconian.algo.value_func import (
    DiscreteMLPQValueFunction,
    MLPQValueFunction,
    MLPVValueFunc,
    QValueFunction,
    ValueFunction,
    VValueFunction,
)

__all__ = [
    "AWR",
    "DDPG",
    "DQN",
    "ILQR",
    "MBPO",
    "MPO",
    "PPO",
    "RDPG",
    "RSVG",
    "SAC",
    "TD3",
    "Algo",
    "AtariEncoder",
    "BaseReplayBuffer",
    "BernoulliMLPPolicy",
    "CategoricalMLPPolicy",
    "ConstantActionPolicy",
    "ConstantBonus",
    "ContrastiveRandomWalk",
    "DeterministicMLPPolicy",
    "DeterministicPolicy",
    "DiscreteMLPQValueFunction",
    "Dyna",
    "Encoder",
    "EpsilonGreedy",
    "ExplorationBonus",
    "ExplorationStrategy",
    "ImageEncoder",
    "LQRPolicy",
    "MLPQValueFunction",
    "MLPVValueFunc",
    "ModelBasedAlgo",
    "ModelEnsembleAlgo",
    "ModelFreeAlgo",
    "ModelPredictiveControl",
    "MultivariateNormalMLPPolicy",
    "NormalDistributionMLPPolicy",
    "OffPolicyAlgo",
    "OnPolicyAlgo",
    "Policy",
    "PolicyBasedAlgo",
    "PrioritisedReplayBuffer",
    "QValueFunction",
    "RandomNetworkDistillation",
    "RecurrentEncoder",
    "SampleProcessor",
    "SamplingPlan",
    "SquashedNormalMLPPolicy",
    "StochasticPolicy",
    "UniformRandomPolicy",
    "UniformRandomReplayBuffer",
    "VValueFunction",
    "ValueBasedAlgo",
    "ValueFunction",
    "iLQRAlgoWrapper",
    "iLQRPolicy",
]
