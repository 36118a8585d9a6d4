"""The networks that an algorithm's settings describe, chosen by the action space."""

from typing import Any

from baconian.algo.policy import (
    BernoulliMLPPolicy,
    CategoricalMLPPolicy,
    NormalDistributionMLPPolicy,
)
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.algo.value_func import MLPVValueFunc
from baconian.common.error import UnsupportedSpaceError
from baconian.common.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.mlp import make_mlp_config

_POLICY_OUTPUT_GAIN = 0.01  # The first policy hardly depends on the state, and so explores evenly.


def default_stochastic_policy(
    env_spec: EnvSpec, config: DictConfig, owner: str
) -> StochasticMLPPolicy:
    space = env_spec.action_space
    arguments = _arguments(f"{owner}_policy", config, space.flat_dim, _POLICY_OUTPUT_GAIN)
    if isinstance(space, Box) and space.item_dtype.kind == "f":
        return NormalDistributionMLPPolicy(
            env_spec, **arguments, scale_actions=True, log_var_speed=config("log_var_speed")
        )
    if isinstance(space, Discrete | MultiDiscrete):
        return CategoricalMLPPolicy(env_spec, **arguments)
    if isinstance(space, MultiBinary):
        return BernoulliMLPPolicy(env_spec, **arguments)
    raise UnsupportedSpaceError(
        f"{owner} does not support the action space {space}. Wrap the environment so that its "
        "actions are a floating-point Box, Discrete, MultiDiscrete or MultiBinary."
    )


def default_value_function(env_spec: EnvSpec, config: DictConfig, owner: str) -> MLPVValueFunc:
    return MLPVValueFunc(env_spec, **_arguments(f"{owner}_value", config, 1, output_gain=1.0))


def _arguments(name: str, config: DictConfig, outputs: int, output_gain: float) -> dict[str, Any]:
    mlp_config = make_mlp_config(
        config("hidden_sizes"),
        outputs,
        config("activation"),
        config("orthogonal_init"),
        output_gain,
    )
    return {"name": name, "name_scope": name, "mlp_config": mlp_config}
