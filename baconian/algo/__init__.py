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
from baconian.algo.policy import (
    BernoulliMLPPolicy,
    CategoricalMLPPolicy,
    DeterministicMLPPolicy,
    DeterministicPolicy,
    NormalDistributionMLPPolicy,
    Policy,
    StochasticPolicy,
)
from baconian.algo.ppo import PPO
from baconian.algo.sample_processor import SampleProcessor
from baconian.algo.value_func import (
    MLPQValueFunction,
    MLPVValueFunc,
    QValueFunction,
    ValueFunction,
    VValueFunction,
)

__all__ = [
    "PPO",
    "Algo",
    "BernoulliMLPPolicy",
    "CategoricalMLPPolicy",
    "DeterministicMLPPolicy",
    "DeterministicPolicy",
    "MLPQValueFunction",
    "MLPVValueFunc",
    "ModelFreeAlgo",
    "NormalDistributionMLPPolicy",
    "OffPolicyAlgo",
    "OnPolicyAlgo",
    "Policy",
    "PolicyBasedAlgo",
    "QValueFunction",
    "SampleProcessor",
    "SamplingPlan",
    "StochasticPolicy",
    "VValueFunction",
    "ValueBasedAlgo",
    "ValueFunction",
]
