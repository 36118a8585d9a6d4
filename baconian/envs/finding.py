"""What kind of environment a vector has been given, and whether it has action masks."""

import warnings
from typing import Any

import gymnasium

from baconian.common.choices import MASK
from baconian.core.env import Env, EnvSpec
from baconian.envs.generators import keeping_spare_normal
from baconian.envs.gym_env import is_plain, mask_method_of
from baconian.envs.instances import Instances
from baconian.envs.layers import innermost, layers_of
from baconian.envs.native import batch_mask_method, first_info, native_spec
from baconian.envs.outcomes import Reader
from baconian.envs.pool import GuardedPool
from baconian.envs.tensor.env import TensorEnv

_PASSIVE = (
    gymnasium.wrappers.TimeLimit,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
)


def is_native(instances: Instances) -> bool:
    is_batch = isinstance(instances.first_bare, gymnasium.vector.VectorEnv)
    return is_batch and not instances.maker.adds_wrappers


def is_bare_tensor_env(instances: Instances) -> bool:
    """Whether its functions of tensors are the whole task, as no wrapper or override adds to it."""
    return tensor_env_in(instances.first_bare) is not None and not instances.maker.adds_wrappers


def tensor_env_in(env: Any) -> TensorEnv | None:
    """The one at its core, if that is all there is to `env`."""
    *wrappers, core = layers_of(env)
    if not isinstance(core, TensorEnv):
        return None
    steps_as_given = all(
        getattr(getattr(core, name), "__func__", None) is getattr(TensorEnv, name)
        for name in ("reset", "step")
    )
    is_passive = all(type(wrapper) in _PASSIVE for wrapper in wrappers)
    return core if steps_as_given and is_passive and mask_method_of(core) is None else None


def spaces_of(instances: Instances) -> EnvSpec:
    return native_spec(instances.first_bare) if is_native(instances) else instances.first.env_spec


def spec_of(instances: Instances) -> EnvSpec:
    """With `has_masks` if it has them. Finding that out may take a reset."""
    spec = spaces_of(instances)
    if spec.has_masks or not spec.choices.width:
        return spec
    if spec.shows_masks or _gives_masks(instances, spec):
        return EnvSpec(spec.obs_space, spec.action_space, has_masks=True)
    return spec


def warn_of_unknown_masks(instances: Instances, own: EnvSpec) -> None:
    """`own` is the agent's."""
    if own.is_from_data and not own.has_masks and spec_of(instances).has_masks:
        warnings.warn(
            "The task has action masks, and the agent's data had none, so it may choose "
            "forbidden actions.",
            stacklevel=1,
        )


def _gives_masks(instances: Instances, spec: EnvSpec) -> bool:
    if is_native(instances):
        batch: Any = instances.first_bare
        return first_info(batch).get(MASK) is not None or batch_mask_method(batch) is not None
    env: Env = instances.first
    if mask_method_of(env) is not None:
        return True
    if is_bare_tensor_env(instances):
        return type(innermost(env)).allowed_actions is not TensorEnv.allowed_actions
    if not is_plain(env):  # Its reset gives no info.
        return False
    with env.uncounted(), keeping_spare_normal():
        _, info = GuardedPool([env], Reader(spec), lambda _: None).start(0, instances.seed % 2**31)
    return info.get(MASK) is not None
