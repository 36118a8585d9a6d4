"""Small environments whose right behaviour is known. Importing this registers some."""

import os
import signal
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """The observation is the step number, in one array that is changed in place."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=2, terminates=True, truncates=False, bad_step=None, bad="reward"):
        self.length, self.terminates, self.truncates = length, terminates, truncates
        self.bad_step, self.bad = bad_step, bad
        self.count = np.zeros(1, np.float32)
        self.total = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        self.total += 1
        if self.total == self.bad_step:
            if self.bad == "raise":
                raise RuntimeError("the motor stalled")
            if self.bad == "reward":
                return self.count, np.nan, False, False, {}
            return self.count * np.inf, 1.0, False, False, {}
        ends = bool(self.count[0] >= self.length)
        return self.count, 1.0, ends and self.terminates, ends and self.truncates, {}


class Bandit(gymnasium.Env):
    """One-step episodes in any spaces. It refuses an action that its space does not contain."""

    def __init__(self, observation_space, action_space, reward=lambda observation, action: 0.0):
        self.observation_space, self.action_space = observation_space, action_space
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        assert np.shape(action) == self.action_space.shape
        return self.observation, self.reward(self.observation, action), True, False, {}


class Lopsided(gymnasium.Env):
    """Steer a level in the thousands to 5,000 and hold it. The best return is about -2.

    The first action, in [0, 100], moves the level by 10 * (action - 30); the second, in [-3, 7],
    should be 5.
    """

    observation_space = spaces.Box(0, 10_000, (2,), np.float64)
    action_space = spaces.Box(np.array([0.0, -3]), np.array([100.0, 7]), dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.np_random.uniform(3000, 7000)
        return np.array([self.level, 2000.0]), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.level = np.clip(self.level + 10 * (action[0] - 30), 0, 10_000)
        reward = -abs(self.level - 5000) / 1000 - abs(action[1] - 5) / 10
        return np.array([self.level, 2000.0]), reward, False, False, {}


class DiesInAWorker(gymnasium.Wrapper):
    """Ends its own process at that step, unless that is the process `spared`."""

    def __init__(self, make_env, spared, at_step):
        super().__init__(make_env())
        self.spared, self.steps_left = spared, at_step

    def step(self, action):
        self.steps_left -= 1
        if self.steps_left < 0 and os.getpid() != self.spared:
            os._exit(1)
        return super().step(action)


class DiesOnce(DiesInAWorker):
    """The first to come to that step leaves the file `mark`, which spares the others."""

    def __init__(self, env_id, spared, at_step, mark):
        super().__init__(lambda: gymnasium.make(env_id), spared, at_step)
        self.mark = mark

    def step(self, action):
        if self.steps_left == 0 and os.getpid() != self.spared:
            try:
                self.mark.touch(exist_ok=False)
            except FileExistsError:
                self.spared = os.getpid()
        return super().step(action)


class Screen(Counter):
    """Draws an even grey of odd sides, which brightens by 40 in each step."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, length=2, render_mode=None):
        super().__init__(length)
        self.render_mode = render_mode

    def render(self):
        return np.full((9, 15, 3), 40 * self.count[0], np.uint8)


class Shifted(gymnasium.ObservationWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def observation(self, observation):
        return observation + self.by


class Chatty(Counter):
    def step(self, action):
        print("the environment speaks")
        return super().step(action)


class Wordy(Counter):
    action_space = spaces.Text(5)


class Compound(Counter):
    action_space = spaces.Dict({"gear": spaces.Discrete(2)})


gymnasium.register("Lopsided-v0", Lopsided, max_episode_steps=30)
gymnasium.register("Chatty-v0", Chatty, disable_env_checker=True)
gymnasium.register("Screen-v0", Screen, disable_env_checker=True)
gymnasium.register("Wordy-v0", Wordy)
gymnasium.register("Compound-v0", Compound)
gymnasium.register(
    "ShortCartPole-v0", gymnasium.spec("CartPole-v1").entry_point, max_episode_steps=99
)


class Grumbler(gymnasium.Wrapper):
    """At each reset it warns of what the file `grumble` says."""

    def reset(self, **options):
        order = Path("grumble")
        gymnasium.logger.warn(order.read_text() if order.exists() else "at first")
        return super().reset(**options)


class Mishap(gymnasium.Wrapper):
    """At its hundredth step it does what the file `mishap` says, once unless that is to raise."""

    def __init__(self, env):
        super().__init__(env)
        self.steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 100 and (order := Path("mishap")).exists():
            if (kind := order.read_text()) == "raise":
                raise RuntimeError("as ordered")
            order.rename("happened")
            if kind == "die":
                os._exit(3)
            if kind == "interrupt":
                os.kill(os.getppid(), signal.SIGINT)
            time.sleep(1 if kind == "interrupt" else 100)
        return super().step(action)


ODD_NAMES = ('=a,"b"|$x_$ <b>', "two\nlines", "bare\rreturn", "both\r\n", "成功", "cut_episodes")


class Measured(gymnasium.Env):
    """Four steps from a drawn start. Its odd names come only in episodes that start high."""

    observation_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start, self.steps = self.np_random.random(1, np.float32), 0
        return self.start, {"action_mask": [1, 1, 0]}

    def step(self, action):
        assert action != 2
        self.steps += 1
        info = {"action_mask": [1, 1, 0], "start": self.start, "cost": action, "note": "text"}
        if self.start > 0.7:
            info |= dict.fromkeys((*ODD_NAMES, "nul\0\ud800"), True)
        return self.start, float(action), self.steps == 4, False, info


gymnasium.register("Measured-v0", Measured, max_episode_steps=9, disable_env_checker=True)


def dearest(obs, action_mask):
    return np.flatnonzero(action_mask)[-1]


class Auction(gymnasium.Env):
    """A bid pays its size, up to a limit that each step draws anew. A higher one is an error."""

    def __init__(self, convention="info", spoil=None):
        self.action_space, self.observation_space = (
            spaces.Discrete(4, start=1),
            spaces.Box(0, 4, (1,)),
        )
        self.convention, self.spoil, self.steps = convention, spoil, 0
        if convention == "observation":
            self.observation_space = spaces.Dict(
                limit=spaces.Box(0, 4, (1,)), action_mask=spaces.MultiBinary(4)
            )
        if convention == "method":
            self.action_masks = self.mask

    def mask(self):
        mask = np.arange(1, 5) <= self.limit
        return self.spoil(mask) if self.spoil and self.steps == 6 else mask

    def shown(self):
        self.limit = self.np_random.integers(1, 4)
        observation = np.array([self.limit], np.float32)
        if self.convention == "observation":
            return {"limit": observation, "action_mask": self.mask().astype(np.int8)}, {}
        return observation, {"action_mask": self.mask()} if self.convention == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 5
        return self.shown()

    def step(self, action):
        assert action <= self.limit, "a forbidden action"
        self.steps, self.left = self.steps + 1, self.left - 1
        observation, info = self.shown()
        return observation, float(action), False, not self.left, info
