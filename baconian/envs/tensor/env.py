"""A task as pure functions of batched tensors. N is the number of environments."""

from typing import Any

import gymnasium
import numpy as np

from baconian.common.error import UsageError


class TensorEnv(gymnasium.Env[Any, Any]):
    """A subclass sets the two spaces, and implements `reset_batch` and `step_batch`.

    A state is a tensor, or any nest of them, with a row for each environment. All randomness comes
    from `key`, through `baconian.tf.draws`. It is an ordinary gymnasium environment too.
    """

    max_episode_steps: int | None = None
    """The steps after which an episode is truncated."""
    _state: list[np.ndarray] | None = None

    def reset_batch(self, count: int, key: Any) -> Any:
        """The first state of `count` episodes."""
        raise NotImplementedError(f"{type(self).__name__} needs a method reset_batch.")

    def step_batch(self, state: Any, actions: Any, key: Any) -> tuple[Any, ...]:
        """The next state, the rewards [N], `terminated` [N], and perhaps a dict of metrics [N].

        `actions` are float32 for a `Box` and int32 for choices, each with a leading axis of N.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method step_batch.")

    def observe(self, state: Any) -> Any:
        """The observations, in the space's own dicts and tuples. By default they are the state."""
        return state

    def allowed_actions(self, state: Any) -> Any:
        """The action masks [N, options], if the task has any."""
        return None

    def state_of(self, observations: Any) -> Any:
        """Undoes `observe`, for a planner that takes this task as its model."""
        if type(self).observe is not TensorEnv.observe:
            raise UsageError(f"To be a model, {type(self).__name__} needs a method state_of.")
        return observations

    def present_state(self) -> Any:
        """That of the episode which `reset` began, as arrays without the leading axis."""
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset first.")
        return self._calls().steps.nested([array[0] for array in self._state])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps, self._episode_seed = 0, int(self.np_random.integers(2**62))
        calls = self._calls(heeds_changes=True)
        self._state = calls.first_states(self._episode_seed)
        self._show_in_window()
        return calls.as_one(calls.shown(self._state))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        self._steps += 1
        self._state, observation, reward, terminated, info = self._calls().step_of_one(
            self._state, action, self._episode_seed, self._steps
        )
        self._show_in_window()
        truncated = self._steps >= (self.max_episode_steps or np.inf)
        return observation, reward, terminated, truncated, info

    def _show_in_window(self) -> None:
        if self.render_mode == "human":
            self.render()

    def _calls(self, heeds_changes: bool = False) -> Any:
        from baconian.envs.tensor.calls import calls_for_one

        return calls_for_one(self, heeds_changes)
