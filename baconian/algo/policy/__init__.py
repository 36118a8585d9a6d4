"""Policies."""

from baconian.algo.policy.constant_action_policy import ConstantActionPolicy
from baconian.algo.policy.deterministic_mlp import DeterministicMLPPolicy
from baconian.algo.policy.discrete_mlp import BernoulliMLPPolicy, CategoricalMLPPolicy
from baconian.algo.policy.mixed_mlp import MixedMLPPolicy
from baconian.algo.policy.multivariate_normal_mlp import MultivariateNormalMLPPolicy
from baconian.algo.policy.normal_distribution_mlp import NormalDistributionMLPPolicy
from baconian.algo.policy.policy import DeterministicPolicy, Policy, StochasticPolicy
from baconian.algo.policy.random_policy import UniformRandomPolicy
from baconian.algo.policy.squashed_normal_mlp import SquashedNormalMLPPolicy

__all__ = [
    "BernoulliMLPPolicy",
    "CategoricalMLPPolicy",
    "ConstantActionPolicy",
    "DeterministicMLPPolicy",
    "DeterministicPolicy",
    "MixedMLPPolicy",
    "MultivariateNormalMLPPolicy",
    "NormalDistributionMLPPolicy",
    "Policy",
    "SquashedNormalMLPPolicy",
    "StochasticPolicy",
    "UniformRandomPolicy",
]
