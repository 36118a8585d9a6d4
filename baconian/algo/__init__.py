"""Algorithms, and the policies, value functions, models and losses that they are made of."""

import baconian.tf  # noqa: F401 - first, for its quick import of TensorFlow
from baconian.algo.algo import Algo, SamplingPlan
from baconian.algo.awr import AWR
from baconian.algo.bc import BC
from baconian.algo.ddpg import DDPG, TD3
from baconian.algo.dqn import DQN
from baconian.algo.dyna import Dyna
from baconian.algo.encoders import AtariEncoder, Encoder, ImageEncoder, RecurrentEncoder
from baconian.algo.exploration import (
    ConstantBonus,
    ContrastiveRandomWalk,
    ExplorationBonus,
    RandomNetworkDistillation,
    RenewedDistillation,
    RenewedRandomWalk,
)
from baconian.algo.exploration.epsilon import EpsilonGreedy, ExplorationStrategy
from baconian.algo.ilqr import ILQR, iLQRAlgoWrapper
from baconian.algo.iql import IQL
from baconian.algo.learners.acting import Sight
from baconian.algo.learners.actor_critic import ActorCritic
from baconian.algo.learners.default_networks import default_critic
from baconian.algo.learners.fixed_data_algo import FixedDataAlgo
from baconian.algo.learners.model_based import ModelBasedAlgo
from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.algo.learners.replay_learner import ReplayLearner
from baconian.algo.learners.rollout_algo import RolloutAlgo
from baconian.algo.learners.rollout_learner import RolloutLearner
from baconian.algo.learners.sample_processor import SampleProcessor
from baconian.algo.learners.settings import ramp
from baconian.algo.learners.temperature import Temperature
from baconian.algo.maths import choices, heads, losses, returns
from baconian.algo.mbpo import MBPO
from baconian.algo.memory import (
    BaseReplayBuffer,
    PrioritisedReplayBuffer,
    UniformRandomReplayBuffer,
)
from baconian.algo.memory.paths import Paths
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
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
    MixedMLPPolicy,
    MultivariateNormalMLPPolicy,
    NormalDistributionMLPPolicy,
    Policy,
    SquashedNormalMLPPolicy,
    StochasticPolicy,
    UniformRandomPolicy,
)
from baconian.algo.ppo import PPO, PolicyBatch
from baconian.algo.ppo_recurrent import RecurrentPPO
from baconian.algo.qrdqn import QRDQN
from baconian.algo.rdpg import RDPG, RSVG
from baconian.algo.sac import SAC
from baconian.algo.td3_bc import TD3BC
from baconian.algo.tdmpc2 import TDMPC2
from baconian.algo.value_func import (
    DiscreteMLPQValueFunction,
    MLPQValueFunction,
    MLPVValueFunc,
    QValueFunction,
    ValueFunction,
    VValueFunction,
)
from baconian.algo.xqc import XQC

__all__ = [
    "AWR",
    "BC",
    "DDPG",
    "DQN",
    "ILQR",
    "IQL",
    "MBPO",
    "MPO",
    "PPO",
    "QRDQN",
    "RDPG",
    "RSVG",
    "SAC",
    "TD3",
    "TD3BC",
    "TDMPC2",
    "XQC",
    "ActorCritic",
    "Algo",
    "AtariEncoder",
    "BaseReplayBuffer",
    "Batch",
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
    "FixedDataAlgo",
    "ImageEncoder",
    "LQRPolicy",
    "MLPQValueFunction",
    "MLPVValueFunc",
    "MixedMLPPolicy",
    "ModelBasedAlgo",
    "ModelEnsembleAlgo",
    "ModelPredictiveControl",
    "Moment",
    "MultivariateNormalMLPPolicy",
    "NormalDistributionMLPPolicy",
    "Paths",
    "Policy",
    "PolicyBatch",
    "PrioritisedReplayBuffer",
    "QValueFunction",
    "RandomNetworkDistillation",
    "RecurrentEncoder",
    "RecurrentPPO",
    "RenewedDistillation",
    "RenewedRandomWalk",
    "ReplayAlgo",
    "ReplayLearner",
    "RolloutAlgo",
    "RolloutLearner",
    "SampleProcessor",
    "SamplingPlan",
    "Sight",
    "SquashedNormalMLPPolicy",
    "StochasticPolicy",
    "Temperature",
    "UniformRandomPolicy",
    "UniformRandomReplayBuffer",
    "VValueFunction",
    "ValueFunction",
    "choices",
    "default_critic",
    "heads",
    "iLQRAlgoWrapper",
    "iLQRPolicy",
    "losses",
    "ramp",
    "returns",
]
