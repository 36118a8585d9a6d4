"""From what a user gives as an environment to the ones that a run steps."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from baconian.common.error import InappropriateParameterSetting, WrongTypeError
from baconian.core.env import Env
from baconian.envs.atari import with_quick_resets
from baconian.envs.copies import faithful_copy
from baconian.envs.generators import with_globals_seeded
from baconian.envs.gym_env import GymEnv, as_classic, is_plain
from baconian.envs.layers import ENV_TYPES, AnyEnv
from baconian.envs.lease import is_leased
from baconian.envs.registration import is_stock_id, make_envpool, make_gymnasium
from baconian.envs.setup import EnvSetup
from baconian.envs.shared_values import SharedValues
from baconian.envs.viewer import Viewer

_Made = gymnasium.Env[Any, Any] | gymnasium.vector.VectorEnv[Any, Any, Any]
EnvSource = str | _Made | Callable[[], _Made]
"""An id, an environment or a native batch of them, or a function that makes either."""


@dataclass(frozen=True)
class EnvMaker:
    """A source with its set-up. A `viewer` sees the environment from inside the wrappers.

    What it opens, it leaves to the stack `opened` to close. A user's object is never closed.
    """

    source: EnvSource
    setup: EnvSetup = field(default_factory=EnvSetup)
    viewer: Viewer | None = None
    shared: SharedValues | None = None
    """What the process that sent it had."""

    def __post_init__(self) -> None:
        if not (isinstance(self.source, (str, *ENV_TYPES)) or callable(self.source)):
            raise WrongTypeError(
                "An environment is an id, a gymnasium.Env, a gymnasium.vector.VectorEnv or a "
                f"function that makes one: {self.source!r}."
            )

    @property
    def env_id(self) -> str | None:
        return self.source if isinstance(self.source, str) else None

    @property
    def given_object(self) -> Any:
        return self.source if isinstance(self.source, ENV_TYPES) else None

    @property
    def is_stock(self) -> bool:
        """Whether it runs no code of the user's, and so may be made any number of times."""
        if self.env_id is None or not self.setup.is_stock:
            return False
        return self.setup.vectorization == "envpool" or is_stock_id(self.env_id)

    @property
    def adds_wrappers(self) -> bool:
        return bool(self.setup.wrappers or self.viewer)

    @property
    def makes_batches(self) -> bool:
        return self.env_id is not None and self.setup.vectorization != "python"

    def batch(self, seed: int) -> gymnasium.vector.VectorEnv[Any, Any, Any]:
        """That of an id. Only EnvPool takes its `seed` now."""
        setup, env_id = self.setup, str(self.env_id)
        if setup.vectorization == "envpool":
            return make_envpool(env_id, setup.num_envs, seed, setup.make_arguments)
        return make_gymnasium(env_id, setup.make_arguments, setup.num_envs)

    def bare(self, seed: int, opened: contextlib.ExitStack, as_copy: bool = False) -> Any:
        """One environment, still without the wrappers. `seed` decides what its making draws."""
        if (given := self.given_object) is not None:
            if self.shared and self.shared.keep_differences():
                self.shared.apply()
            # A copy is not closed either, as it may hold the original's file descriptors.
            return faithful_copy(given, seed) if as_copy else given
        made = self.made() if self.is_stock else with_globals_seeded(seed, self.made)
        if self.shared and self.shared.keep_differences():
            made.close()
            self.shared.apply()
            made = with_globals_seeded(seed, self.made)
        if not is_leased(made):  # Otherwise a function has passed on one that is in use.
            opened.callback(made.close)
        return made

    def wrapped(self, bare: AnyEnv, opened: contextlib.ExitStack) -> Env:
        if isinstance(bare, gymnasium.vector.VectorEnv):
            raise InappropriateParameterSetting(
                "A vector environment takes no wrappers, env_workers, ray_address or rendering of "
                "ours. Wrap it with gymnasium.vector's own, and give an ordinary environment to "
                "spread, film or check."
            )
        if not self.adds_wrappers:
            return bare if isinstance(bare, Env) else GymEnv(bare, self.env_id)
        classic = as_classic(bare)
        if not is_plain(classic):
            raise InappropriateParameterSetting(
                f"Wrappers and rendering need gymnasium's interface, which {classic.name} lacks."
            )
        env = self.setup.wrapped(classic.wrapped_env, self.viewer)
        opened.callback(env.close)
        return GymEnv(env, self.env_id)

    def made(self) -> Any:
        if isinstance(self.source, str):
            if self.makes_batches:
                return self.batch(seed=0)
            mode = {"render_mode": self.viewer.render_mode} if self.viewer else {}
            env = make_gymnasium(self.source, {**self.setup.make_arguments, **mode})
            return with_quick_resets(env) if self.is_stock else env
        assert callable(self.source)
        if not isinstance(made := self.source(), ENV_TYPES):
            raise WrongTypeError(f"{self.source} must return one gymnasium.Env, not {made!r}.")
        return made
