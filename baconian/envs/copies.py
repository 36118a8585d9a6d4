"""Copies of a user's environment: faithful ones, or a refusal."""

import copy
import io
import types
from typing import Any, TypeVar

import cloudpickle
import gymnasium

from baconian.common.error import InappropriateParameterSetting
from baconian.core.env import Env
from baconian.envs.generators import reseed
from baconian.envs.layers import AnyEnv, layers_of

_Env = TypeVar("_Env", bound=AnyEnv)

_WAYS_TO_COPY = ("__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
_CURE = (
    "Leave num_envs at 1 with no workers, or give a function that makes a new environment on each "
    "call, with your changes."
)


def faithful_copy(env: _Env, seed: int) -> _Env:
    """A copy that shares nothing with `env`, and has every change that was made to it.

    `seed` restarts the generators that it holds, or else all copies would draw the same numbers.
    """
    for layer in layers_of(env):
        _refuse_if_rebuilt(layer)
    samplers = (layer.sampler_state for layer in layers_of(env) if isinstance(layer, Env))
    memo: dict[int, Any] = dict.fromkeys(map(id, samplers))
    try:
        twin = copy.deepcopy(env, memo)
    except Exception as error:
        raise _refusal(env, f"copying it fails ({error})") from error
    copied = memo[id(memo)]  # `deepcopy` lists the originals there.
    parts = {id(part) for part in copied if isinstance(part, gymnasium.Env)}
    for part in copied:
        _refuse_if_rebuilt(part)
    for layer in layers_of(env):
        for name, value in vars(layer).items():
            if not parts.isdisjoint(map(id, _captured_by(value))):
                raise _refusal(layer, f"its function {name} would go on using the original")
    reseed((memo[id(part)] for part in copied), seed)
    return twin


def pickled_for_workers(recipe: Any, not_holding: AnyEnv | None = None) -> bytes:
    """`not_holding` is what a function in `recipe` has made, and so must not merely pass on."""

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if part is not_holding:
                raise same_object_error()
            _refuse_if_rebuilt(part)
            return super().reducer_override(part)

    pickled = io.BytesIO()
    try:
        Pickler(pickled).dump(recipe)
    except InappropriateParameterSetting:
        raise
    except Exception as error:
        raise InappropriateParameterSetting(
            f"The environment cannot be sent to another process ({error}). Give an id, or a "
            "function that makes all that it needs."
        ) from error
    return pickled.getvalue()


def same_object_error() -> InappropriateParameterSetting:
    return InappropriateParameterSetting(
        f"The function gave the same object each time, where several are needed. {_CURE}"
    )


def _refuse_if_rebuilt(part: Any) -> None:
    """MuJoCo, Box2D and Atari objects are copied by calling their constructors again."""
    if isinstance(part, gymnasium.Env) and any(
        getattr(type(part), name, None) is not getattr(object, name, None) for name in _WAYS_TO_COPY
    ):
        raise _refusal(part, "a copy of it is built anew, without what has been changed since")


def _captured_by(value: Any) -> list[Any]:
    """What a function refers to, which `deepcopy` leaves shared."""
    if not isinstance(value, types.FunctionType):
        return []
    named = [value.__globals__.get(name) for name in value.__code__.co_names]
    enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
    captured = [*named, *enclosed, *(value.__defaults__ or ())]
    return [each.__self__ if isinstance(each, types.MethodType) else each for each in captured]


def _refusal(env: AnyEnv, reason: str) -> InappropriateParameterSetting:
    return InappropriateParameterSetting(
        f"Copies of the environment object are needed, but {type(env).__name__} cannot be copied "
        f"faithfully: {reason}. {_CURE}"
    )
