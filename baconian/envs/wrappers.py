"""Wrappers for environments with the classic interface."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from baconian.common.checks import typechecked, whole_number
from baconian.common.error import UnsupportedSpaceError
from baconian.common.spaces import Box
from baconian.core.env import Env


class Wrapper(Env):
    """Passes everything on to `src_env`, where unknown attributes are looked up too."""

    @typechecked
    def __init__(self, env: Env) -> None:
        self.src_env = self.env = env
        super().__init__(f"{env.name}_wrapper", copy_from_env=env)
        self.env_id, self.last_seed = env.env_id, env.last_seed
        self.max_episode_steps, self.reward_range = env.max_episode_steps, env.reward_range

    def __getattr__(self, name: str) -> Any:
        if name == "src_env" or name.startswith("__"):  # Copying asks before there is one.
            raise AttributeError(name)
        return getattr(self.src_env, name)

    @property
    def id_that_makes_it(self) -> None:
        return None

    @property
    def wrapped_env(self) -> Env:
        return self.src_env

    @property
    def unwrapped(self) -> Any:
        return self.src_env.unwrapped

    def set_status(self, val: str) -> None:
        super().set_status(val)
        self.src_env.set_status(val)

    def init(self) -> None:
        super().init()
        self.src_env.init()

    def reset(self) -> Any:  # type: ignore[override]
        super().reset()
        return self.src_env.reset()

    def step(self, action: Any) -> Any:
        outcome = self.src_env.step(action)
        super().step(action)
        return outcome

    def get_state(self) -> Any:
        return self.src_env.get_state()

    def seed(self, seed: int | None = None) -> list[int]:
        seeds = super().seed(seed)
        self.src_env.seed(seeds[0])
        return seeds

    def render(self) -> Any:
        return self.src_env.render()

    def close(self) -> None:
        self.src_env.close()

    @contextlib.contextmanager
    def uncounted(self) -> Iterator[None]:
        with super().uncounted(), self.src_env.uncounted():
            yield

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        with super().lent(), self.src_env.lent():
            yield


class ObservationWrapper(Wrapper):
    """A subclass implements `_observation`. If that changes the space, it sets `env_spec` too."""

    def reset(self) -> Any:  # type: ignore[override]
        return self.observation(super().reset())

    def step(self, action: Any) -> Any:
        observation, *rest = super().step(action)
        return self.observation(observation), *rest

    def get_state(self) -> Any:
        return self.observation(super().get_state())

    def observation(self, observation: Any) -> Any:
        return self._observation(observation)

    def _observation(self, observation: Any) -> Any:
        raise NotImplementedError


class ActionWrapper(Wrapper):
    """A subclass implements `_action`, from the agent's action to the inner environment's."""

    def step(self, action: Any) -> Any:
        return super().step(self.action(action))

    def action(self, action: Any) -> Any:
        return self._action(action)

    def reverse_action(self, action: Any) -> Any:
        return self._reverse_action(action)

    def _action(self, action: Any) -> Any:
        raise NotImplementedError

    def _reverse_action(self, action: Any) -> Any:
        raise NotImplementedError


class RewardWrapper(Wrapper):
    """A subclass implements `_reward`, which gets the observation after the step."""

    def step(self, action: Any) -> Any:
        observation, reward, done, info = super().step(action)
        return observation, self.reward(observation, action, reward, done, info), done, info

    def reward(self, observation: Any, action: Any, reward: float, done: bool, info: Any) -> float:
        return self._reward(observation, action, reward, done, info)

    def _reward(self, observation: Any, action: Any, reward: float, done: bool, info: Any) -> float:
        raise NotImplementedError


class StepObservationWrapper(ObservationWrapper):
    """Appends the step's number in its episode. The inner environment's spaces widen too."""

    def __init__(self, env: Env, step_limit: int = 100000) -> None:
        super().__init__(env)
        box = env.env_spec.obs_space
        if not isinstance(box, Box) or len(box.item_shape) != 1:
            raise UnsupportedSpaceError(f"A step number needs a Box of one axis, not {box}.")
        self.step_limit = whole_number("step_limit", step_limit, minimum=1)
        self._dtype = np.result_type(box.item_dtype, np.float32).type
        low, high = self._appended(box.low, 0), self._appended(box.high, self.step_limit)
        widened = Box(low, high, dtype=self._dtype)
        self.observation_space = env.observation_space = self.env_spec.obs_space = widened

    def _observation(self, observation: Any) -> np.ndarray:
        return self._appended(observation, self.src_env.trajectory_level_step_count)

    def _appended(self, vector: Any, number: int) -> np.ndarray:
        return np.append(vector, number).astype(self._dtype)
