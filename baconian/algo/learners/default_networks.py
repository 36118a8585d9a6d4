"""The networks that an algorithm's settings describe, chosen by the action space."""

from typing import Any

import numpy as np

from baconian.algo.maths.choices import JointActions
from baconian.algo.policy import (
    BernoulliMLPPolicy,
    CategoricalMLPPolicy,
    DeterministicMLPPolicy,
    MixedMLPPolicy,
    MultivariateNormalMLPPolicy,
    NormalDistributionMLPPolicy,
    SquashedNormalMLPPolicy,
)
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.algo.value_func import DiscreteMLPQValueFunction, MLPQValueFunction, MLPVValueFunc
from baconian.common.error import UnsupportedSpaceError
from baconian.common.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from baconian.config.action_kinds import kind_of, what_fits
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.mlp import make_mlp_config

_POLICY_OUTPUT_GAIN = 0.01  # The first policy hardly depends on the state, and so explores evenly.


def default_stochastic_policy(
    env_spec: EnvSpec, config: DictConfig, owner: str, log_var_speed: int = 1
) -> StochasticMLPPolicy:
    space = env_spec.action_space
    arguments = _arguments(f"{owner}_policy", config, space.flat_dim, _POLICY_OUTPUT_GAIN)
    if isinstance(space, Box) and space.item_dtype.kind == "f":
        return NormalDistributionMLPPolicy(
            env_spec, **arguments, scale_actions=True, log_var_speed=log_var_speed
        )
    if isinstance(space, Discrete | MultiDiscrete):
        return CategoricalMLPPolicy(env_spec, **arguments)
    if isinstance(space, MultiBinary):
        return BernoulliMLPPolicy(env_spec, **arguments)
    if kind_of(space) == "mixed":
        arguments = _arguments(
            f"{owner}_policy", config, MixedMLPPolicy.output_size(space), _POLICY_OUTPUT_GAIN
        )
        return MixedMLPPolicy(env_spec, **arguments, log_var_speed=log_var_speed)
    raise UnsupportedSpaceError(
        f"{owner} does not support the action space {space}. {what_fits(space)}"
    )


def default_deterministic_policy(
    env_spec: EnvSpec, config: DictConfig, owner: str
) -> DeterministicMLPPolicy:
    arguments = _arguments(f"{owner}_actor", config, env_spec.flat_action_dim, _POLICY_OUTPUT_GAIN)
    low, high = env_spec.action_space.bound()
    return DeterministicMLPPolicy(env_spec, **arguments, output_low=low, output_high=high)


def default_squashed_policy(
    env_spec: EnvSpec, config: DictConfig, owner: str
) -> SquashedNormalMLPPolicy:
    outputs = 2 * env_spec.flat_action_dim
    arguments = _arguments(f"{owner}_actor", config, outputs, _POLICY_OUTPUT_GAIN)
    return SquashedNormalMLPPolicy(env_spec, **arguments)


def default_multivariate_policy(
    env_spec: EnvSpec, config: DictConfig, owner: str
) -> MultivariateNormalMLPPolicy:
    is_full = config("full_covariance")
    outputs = MultivariateNormalMLPPolicy.output_size(env_spec.flat_action_dim, is_full)
    arguments = _arguments(f"{owner}_actor", config, outputs, _POLICY_OUTPUT_GAIN)
    return MultivariateNormalMLPPolicy(
        env_spec, **arguments, full_covariance=is_full, action_std=config("action_std")
    )


def default_critic(
    env_spec: EnvSpec, config: DictConfig, owner: str, quantiles: int = 1, layer_norm: bool = False
) -> MLPQValueFunction:
    """It sees a Box action in units where the bounds are -1 and 1."""
    input_norm = unit_actions(env_spec) if isinstance(env_spec.action_space, Box) else None
    arguments = _arguments(f"{owner}_critic", config, quantiles, output_gain=1.0)
    for layer in arguments["mlp_config"][:-1] if layer_norm else ():
        layer["NORM"] = "LAYER"
    return MLPQValueFunction(env_spec, **arguments, input_norm=input_norm, quantiles=quantiles)


def unit_actions(env_spec: EnvSpec) -> list[np.ndarray]:
    """The `input_norm` of a critic that sees each action's bounds as -1 and 1."""
    assert isinstance(env_spec.action_space, Box)
    centre, half_width = env_spec.action_space.centre_and_half_width
    states = env_spec.flat_obs_dim
    return [np.append(np.zeros(states), centre), np.append(np.ones(states), half_width)]


def default_action_values(
    env_spec: EnvSpec, config: DictConfig, owner: str
) -> DiscreteMLPQValueFunction:
    duelling = "duelling" in config and config("duelling")
    quantiles = config("quantiles") if "quantiles" in config else 1
    outputs = (len(JointActions(env_spec.action_space)) + duelling) * quantiles
    arguments = _arguments(f"{owner}_q", config, outputs, output_gain=1.0)
    return DiscreteMLPQValueFunction(env_spec, **arguments, duelling=duelling, quantiles=quantiles)


def default_value_function(
    env_spec: EnvSpec, config: DictConfig, owner: str, output_gain: float = 1.0
) -> MLPVValueFunc:
    return MLPVValueFunc(env_spec, **_arguments(f"{owner}_value", config, 1, output_gain))


def _arguments(name: str, config: DictConfig, outputs: int, output_gain: float) -> dict[str, Any]:
    mlp_config = make_mlp_config(
        config("hidden_sizes"),
        outputs,
        config("activation"),
        config("orthogonal_init"),
        output_gain,
    )
    return {"name": name, "name_scope": name, "mlp_config": mlp_config}
