"""A spec's action wrappers as operations of a graph, and a refusal of those that cannot be."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium.wrappers import ClipAction, DiscretizeAction, RescaleAction

from baconian.common.error import InappropriateParameterSetting, UsageError
from baconian.common.importing import import_class
from baconian.common.spaces import Space
from baconian.common.spaces.composite import from_gymnasium
from baconian.config.spec import Spec
from baconian.envs.layers import layers_of
from baconian.envs.maker import EnvSource
from baconian.experiment.exporting.action_use import ActionUse, action_use_of
from baconian.experiment.run_envs import RunEnvs

_Apply = Callable[[tf.Tensor], tf.Tensor]


class ActionMap(NamedTuple):
    """`apply` takes rows of a wrapper's actions to rows that, once clipped, lie in `space`."""

    apply: _Apply
    space: Space
    original: Callable[[Any], Any]
    """The wrapper's own method, for one action."""


def action_wrappers_of(spec: Spec, env: EnvSource | None, actions: Space) -> list[ActionMap]:
    """What happens to one of the agent's `actions` on its way in, from the outermost wrapper on."""
    entries = spec.config["wrappers"]
    names = [next(iter(entry)) if isinstance(entry, Mapping) else entry for entry in entries]
    inside = list(_to_put_inside(names))
    if not inside and env is None:
        return []
    if env is None and spec.env is None:
        raise InappropriateParameterSetting(
            f"The wrapper {inside[0]} takes its bounds from the environment, which this run does "
            "not name. Give it: --env ID, or env=... in Python."
        )
    maker = RunEnvs(env).training(spec)
    with contextlib.ExitStack() as opened:
        task = maker.wrapped(maker.bare(spec.seed, opened), opened)
        if task.action_space != actions:
            raise InappropriateParameterSetting(
                f"With the run's wrappers this environment takes {task.action_space}, but the "
                f"agent's actions are {actions}. Give the environment that it trained in."
            )
        layers: list[Any] = [layer for layer in layers_of(task) if type(layer) in _IN_GRAPH]
        return [
            ActionMap(
                _IN_GRAPH[type(layer)](layer), from_gymnasium(layer.env.action_space), layer.action
            )
            for layer in layers[: len(inside)]  # Any that lie deeper are the environment's own.
        ]


def _rescaling(wrapper: Any) -> _Apply:
    zeros = np.zeros(wrapper.action_space.shape)
    offset = wrapper.action(zeros).ravel()
    slope = wrapper.action(zeros + 1).ravel() - offset
    return lambda rows: rows * tf.constant(slope, rows.dtype) + tf.constant(offset, rows.dtype)


def _bin_centres(wrapper: Any) -> _Apply:
    bins = np.asarray(wrapper.bins, np.int32)
    centres = np.concatenate(wrapper.bin_centers).astype(wrapper.env.action_space.dtype)
    firsts, strides = np.cumsum(bins) - bins, np.prod(bins) // np.cumprod(bins)

    def apply(rows: tf.Tensor) -> tf.Tensor:
        choices = tf.cast(rows, tf.int32)
        if not wrapper.multidiscrete:
            choices = choices // strides % bins
        return tf.gather(tf.constant(centres, rows.dtype), choices + firsts)

    return apply


_IN_GRAPH: dict[type, Callable[[Any], _Apply]] = {
    RescaleAction: _rescaling,
    ClipAction: lambda _: tf.identity,
    DiscretizeAction: _bin_centres,
}


def _to_put_inside(names: list[str]) -> Iterator[str]:
    inner = None
    for name in names:
        if ":" not in name:  # The package's short names all pass the action on.
            continue
        cls = import_class(name, gymnasium.Wrapper)
        if cls in _IN_GRAPH:
            inner = name
            yield name
            continue
        use = action_use_of(cls)
        if use is ActionUse.MAY_CHANGE:
            raise UsageError(
                f"The wrapper {name} may change actions, and a model cannot hold its Python code. "
                f"Only gymnasium's {', '.join(each.__name__ for each in _IN_GRAPH)} go inside. If "
                "it changes none, have its step pass its argument itself to self.env.step. "
                "Otherwise use baconian.load, or train with it as a part of the environment."
            )
        if use is ActionUse.READS and inner:
            raise UsageError(
                f"The wrapper {name} reads the actions that go into {inner}, and the model would "
                "give those that come out. Use baconian.load, or train with the two swapped."
            )
