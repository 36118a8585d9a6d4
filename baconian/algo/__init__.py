"""Algorithms, and the policies, value functions and losses that they are made of."""

from baconian.algo.algo import (
    Algo,
    ModelFreeAlgo,
    OffPolicyAlgo,
    OnPolicyAlgo,
    PolicyBasedAlgo,
    SamplingPlan,
    ValueBasedAlgo,
)
from baconian.algo.bonus import (
    ConstantBonus,
    ContrastiveRandomWalk,
    ExplorationBonus,
    RandomNetworkDistillation,
)
from baconian.algo.ddpg import DDPG, TD3
from baconian.algo.dqn import DQN
from baconian.algo.exploration import EpsilonGreedy, ExplorationStrategy
from baconian.algo.policy import (
    BernoulliMLPPolicy,
    CategoricalMLPPolicy,
    DeterministicMLPPolicy,
    DeterministicPolicy,
    NormalDistributionMLPPolicy,
    Policy,
    SquashedNormalMLPPolicy,
    StochasticPolicy,
)
from baconian.algo.ppo import PPO
from baconian.algo.replay import (
    BaseReplayBuffer,
    PrioritisedReplayBuffer,
    UniformRandomReplayBuffer,
)
from baconian.algo.sac import SAC
from baconian.algo.sample_processor import SampleProcessor
from baconian.algo.value_func import (
    DiscreteMLPQValueFunction,
    MLPQValueFunction,
    MLPVValueFunc,
    QValueFunction,
    ValueFunction,
    VValueFunction,
)

__all__ = [
    "DDPG",
    "DQN",
    "PPO",
    "SAC",
    "TD3",
    "Algo",
    "BaseReplayBuffer",
    "BernoulliMLPPolicy",
    "CategoricalMLPPolicy",
    "ConstantBonus",
    "ContrastiveRandomWalk",
    "DeterministicMLPPolicy",
    "DeterministicPolicy",
    "DiscreteMLPQValueFunction",
    "EpsilonGreedy",
    "ExplorationBonus",
    "ExplorationStrategy",
    "MLPQValueFunction",
    "MLPVValueFunc",
    "ModelFreeAlgo",
    "NormalDistributionMLPPolicy",
    "OffPolicyAlgo",
    "OnPolicyAlgo",
    "Policy",
    "PolicyBasedAlgo",
    "PrioritisedReplayBuffer",
    "QValueFunction",
    "RandomNetworkDistillation",
    "SampleProcessor",
    "SamplingPlan",
    "SquashedNormalMLPPolicy",
    "StochasticPolicy",
    "UniformRandomReplayBuffer",
    "VValueFunction",
    "ValueBasedAlgo",
    "ValueFunction",
]
