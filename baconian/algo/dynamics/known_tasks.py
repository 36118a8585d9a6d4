"""The exact rewards, ends and equations of some gymnasium tasks, as functions of rows.

Each takes `states` [B, O] and `actions` [B, A], and the first two kinds take `new` [B, O] too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from baconian._tasks import CLASSIC_TASKS
from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting
from baconian.core.env import EnvSpec
from baconian.envs.tensor import classic


def _inverted_pendulum_ends(states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
    return tf.abs(new[:, 1]) > 0.2


def _reacher_reward(states: Tensor, actions: Tensor, new: Tensor) -> Tensor:
    # The small term keeps the gradient finite on the target.
    distance = tf.sqrt(tf.reduce_sum(new[:, 8:] ** 2, axis=1) + 1e-14)
    return -distance - tf.reduce_sum(actions**2, axis=1)


def _inverted_pendulum_reward(*step: Tensor) -> Tensor:
    return tf.where(_inverted_pendulum_ends(*step), 0.0, 1.0)


class _Task(NamedTuple):
    sizes: tuple[int, int]
    """The flat sizes of an observation and of an action."""
    reward: Callable[..., Tensor]
    terminal: Callable[..., Tensor] | None = None
    equations: Callable[..., Tensor] | None = None


def _of_classic(name: str) -> _Task:
    task = getattr(classic, name)()
    spec = EnvSpec(task.observation_space, task.action_space)
    can_end = type(task).terminal is not classic.ClassicTask.terminal
    sizes = (spec.flat_obs_dim, spec.flat_action_dim)
    return _Task(sizes, task.reward, task.terminal if can_end else None, task.equations)


_TASKS = {
    **{env_id: _of_classic(name) for env_id, name in CLASSIC_TASKS.items()},
    "InvertedPendulum-v5": _Task((4, 1), _inverted_pendulum_reward, _inverted_pendulum_ends),
    "Reacher-v5": _Task((10, 2), _reacher_reward),
}
KNOWN_TASKS = tuple(_TASKS)


def known_part(task_id: Any, part: str, env_spec: EnvSpec | None = None) -> Any:
    """A task's "reward", its "equations", or its "terminal", which is None if it has no end."""
    ids = [name for name, task in _TASKS.items() if part != "equations" or task.equations]
    if task_id not in ids:
        raise InappropriateParameterSetting(
            f"We know the {part} of {', '.join(ids)}, and not of {task_id or 'this environment'}."
            f"{suggestion(task_id, ids)} Learn it, or give a function of your own, or a TensorEnv "
            "without wrappers."
        )
    task = _TASKS[task_id]
    if env_spec and (env_spec.flat_obs_dim, env_spec.flat_action_dim) != task.sizes:
        raise InappropriateParameterSetting(f"The task is {task_id}, which has not {env_spec}.")
    return getattr(task, part)
