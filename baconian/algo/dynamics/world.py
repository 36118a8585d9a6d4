"""A model with its reward and its ends: all that planning and imagining need.

H is the number of steps in a path, N of paths, and B of rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.predictor import Predictor
from baconian.algo.dynamics.rewards import CostFunc, RewardFunc
from baconian.algo.dynamics.terminals import TerminalFunc
from baconian.common.memory import check_room
from baconian.common.state import Parts, Role, Signature, Stateful
from baconian.tf import draws
from baconian.tf.row_functions import needs_host

Act = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
"""The actions [N, A] at a step's index, in states [N, O]."""

_DIVERGED = 1e15  # The square of a state beyond this would soon overflow.


class Paths(NamedTuple):
    """`states` and `new_states` [H, N, O], and `actions` [H, N, A].

    A task that is the whole world gives the `rewards` and `ends` [H, N] as it steps.
    """

    states: tf.Tensor
    actions: tf.Tensor
    new_states: tf.Tensor
    rewards: tf.Tensor | None = None
    ends: tf.Tensor | None = None


class World(Stateful):
    """`is_cost` says whether `reward` is to be made small. By default, a `CostFunc` is."""

    def __init__(
        self,
        model: Predictor,
        reward: RewardFunc,
        terminal: TerminalFunc,
        is_cost: bool | None = None,
    ) -> None:
        self.model, self.reward, self.terminal = model, reward, terminal
        self.env_spec = spec = model.env_spec
        self.is_cost = isinstance(reward, CostFunc) if is_cost is None else is_cost
        self.state_width, self.action_width = spec.flat_obs_dim, spec.action_space.number_count
        reward.check_fits(spec)
        terminal.check_fits(spec)
        # One step then gives all three, so that a random task's reward belongs to its new state.
        envs = {part.tensor_task and id(part.tensor_task.env) for part in (model, reward, terminal)}
        self._task = model.tensor_task if len(envs) == 1 and not self.is_cost else None
        with model.workspace.active():  # Tracing finds a wrong shape now.
            self.needs_host = needs_host(self.step, self.state_width, self.action_width)

    @property
    def learns(self) -> bool:
        return self.model.learns or self.reward.learns or self.terminal.learns

    def check_rollouts_fit(self, count: int, horizon: int, what: str, settings: str) -> None:
        """The model takes a step of each path at a time, and the reward all steps at once."""
        step = 16 * (self.state_width + self.action_width + 1) + self.reward.bytes_per_row // 2
        check_room(count * (self.model.bytes_per_row + horizon * step), what, settings)

    def rewards(self, states: tf.Tensor, actions: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
        """[B], in which a cost is negative."""
        values = self.reward.in_graph(states, actions, new_states, env_spec=self.env_spec)
        return -values if self.is_cost else values

    def roll_out(
        self, starts: tf.Tensor, horizon: int, act: Act, key: tf.Tensor | None = None
    ) -> Paths:
        """Paths from `starts` [N, O], through the model's mean unless there is a `key`."""

        @tf.autograph.experimental.do_not_convert  # `scan` would rewrite the user's functions.
        def step(last: tuple[tf.Tensor, ...], index: tf.Tensor) -> tuple[tf.Tensor, ...]:
            actions = act(index, last[1])
            if self._task:  # Even without a key, its noise must differ from step to step.
                own_key = draws.shifted(tf.constant([0, 0]) if key is None else key, index)
                return actions, *self.step(last[1], actions, own_key)
            step_key = None if key is None else draws.shifted(key, index)
            return actions, self.model.next_states(last[1], actions, step_key)

        outcomes = [tf.zeros(starts.shape[:1])] * (2 if self._task else 0)
        first = (tf.zeros([starts.shape[0], self.action_width]), starts, *outcomes)
        steps = tf.scan(step, tf.range(horizon), first, parallel_iterations=1)
        return Paths(tf.concat([starts[None], steps[1][:-1]], axis=0), *steps)

    def outcomes(self, paths: Paths) -> tuple[tf.Tensor, tf.Tensor]:
        """Each step's reward, which is NaN if the model diverged, and its chance to end. [H, N]."""
        if paths.rewards is not None:
            return paths.rewards, paths.ends
        rows = [tf.reshape(part, [-1, part.shape[-1]]) for part in paths[:3]]
        rewards, ends = self._outcomes(*rows)
        return tf.reshape(rewards, paths.states.shape[:2]), tf.reshape(ends, paths.states.shape[:2])

    def step(
        self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, ...]:
        """New states [B, O], drawn if there is a `key`, and their outcomes [B]."""
        if self._task:
            new_states, rewards, ends = self._task.step(states, actions, key)
            return new_states, _unless_diverged(rewards, new_states), ends
        new_states = self.model.next_states(states, actions, key)
        return new_states, *self._outcomes(states, actions, new_states)

    def declare_state(self) -> Parts:
        funcs = {"reward": self.reward, "terminal": self.terminal}
        kinds = {f"{key}_func": "learned" if f.learns else "given" for key, f in funcs.items()}
        return {"functions": Signature(Role.MODEL, **kinds), "model": self.model, **funcs}

    def _outcomes(self, *step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rewards = _unless_diverged(self.rewards(*step), step[-1])
        return rewards, self.terminal.in_graph(*step, env_spec=self.env_spec)


def _unless_diverged(rewards: tf.Tensor, new_states: tf.Tensor) -> tf.Tensor:
    is_sound = tf.reduce_all(tf.abs(new_states) < _DIVERGED, axis=1)  # false for NaN too
    return tf.where(is_sound, rewards, np.nan)


def path_returns(rewards: tf.Tensor, ends: tf.Tensor, gamma: tf.Tensor) -> tf.Tensor:
    """[N]: the discounted sums of `rewards` [H, N]. After an end, not even NaN counts."""

    def earlier(later: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        return step[0] + tf.where(step[1] < 1, gamma * (1 - step[1]) * later, 0.0)

    return tf.foldr(earlier, (rewards, ends), tf.zeros_like(rewards[0]), parallel_iterations=1)
