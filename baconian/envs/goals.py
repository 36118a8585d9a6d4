"""Goal tasks: how one is recognised, and where its functions of two goals are."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium

from baconian.common.error import InappropriateParameterSetting
from baconian.common.spaces import Dict, Space, from_gymnasium
from baconian.envs import finding
from baconian.envs.instances import Instances
from baconian.envs.layers import layers_of

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
_NAMES = ("compute_reward", "compute_terminated")
_CHANGE_REWARDS = (
    gymnasium.RewardWrapper,
    gymnasium.vector.VectorRewardWrapper,
    gymnasium.wrappers.RepeatAction,
)

OfGoals = Callable[[Any, Any, Any], Any]
"""A function of the achieved goal, the desired goal and `info`."""


class GoalFunctions(NamedTuple):
    compute_reward: OfGoals
    compute_terminated: OfGoals | None = None


def shows_goals(space: Space) -> bool:
    return isinstance(space, Dict) and {ACHIEVED, DESIRED} <= space.spaces.keys()


def goal_functions_of(instances: Instances, seen: Dict) -> GoalFunctions | None:
    """The outermost ones. Raises if a wrapper around them changes rewards, or the goals `seen`."""
    layers = list(
        layers_of(instances.first_bare if finding.is_native(instances) else instances.first)
    )
    if isinstance(core := layers[-1], gymnasium.vector.SyncVectorEnv):
        layers += layers_of(core.envs[0])
    owner = next((i for i, layer in enumerate(layers) if _method(layer, _NAMES[0])), None)
    if owner is None:
        return None
    _check_wrappers(layers[:owner], layers[owner], seen)
    found: list[Any] = [
        next(filter(None, (_method(layer, name) for layer in layers)), None) for name in _NAMES
    ]
    return GoalFunctions(*found)


def _method(layer: Any, name: str) -> OfGoals | None:
    if callable(method := getattr(layer, name, None)):
        return method
    is_remote = isinstance(layer, gymnasium.vector.AsyncVectorEnv)
    if is_remote and all(layer.call("has_wrapper_attr", name)):
        return lambda *arguments: layer.call(name, *arguments)[0]
    return None


def _check_wrappers(wrappers: list[Any], owner: Any, seen: Dict) -> None:
    advice = "Give the outermost wrapper a compute_reward of its own."
    for wrapper in wrappers:
        if isinstance(wrapper, _CHANGE_REWARDS):
            raise InappropriateParameterSetting(
                f"The wrapper {wrapper.__class__.__name__} changes the rewards. {advice}"
            )
    own = getattr(owner, "single_observation_space", owner.observation_space)
    for key in (ACHIEVED, DESIRED):
        has_key = isinstance(own, gymnasium.spaces.Dict) and key in own.spaces
        if has_key and from_gymnasium(own[key]).item_shape != from_gymnasium(seen[key]).item_shape:
            raise InappropriateParameterSetting(f"A wrapper changes the shape of {key}. {advice}")
