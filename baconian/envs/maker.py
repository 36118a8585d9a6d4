"""From what a user gives as an environment to the ones that a run steps."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from baconian.common.error import InappropriateParameterSetting, WrongTypeError
from baconian.core.env import Env
from baconian.envs.copies import faithful_copy
from baconian.envs.generators import with_globals_seeded
from baconian.envs.gym_env import GymEnv, as_classic, is_plain
from baconian.envs.layers import AnyEnv
from baconian.envs.lease import is_leased
from baconian.envs.registration import is_stock_id, make_gymnasium
from baconian.envs.setup import EnvSetup
from baconian.envs.shared_values import SharedValues
from baconian.envs.viewer import Viewer

EnvSource = str | gymnasium.Env[Any, Any] | Callable[[], gymnasium.Env[Any, Any]]
"""An id, an environment, or a function that makes one."""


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
        if not (isinstance(self.source, str | gymnasium.Env) or callable(self.source)):
            raise WrongTypeError(
                "An environment is an id, a gymnasium.Env or a function that makes one: "
                f"{self.source!r}."
            )

    @property
    def env_id(self) -> str | None:
        return self.source if isinstance(self.source, str) else None

    @property
    def given_object(self) -> AnyEnv | None:
        return self.source if isinstance(self.source, gymnasium.Env) else None

    @property
    def is_stock(self) -> bool:
        """Whether it runs no code of the user's, and so may be made any number of times."""
        return self.env_id is not None and is_stock_id(self.env_id) and self.setup.is_stock

    def bare(self, seed: int, opened: contextlib.ExitStack, as_copy: bool = False) -> AnyEnv:
        """One environment, still without the wrappers. `seed` decides what its making draws."""
        if (given := self.given_object) is not None:
            if self.shared and self.shared.keep_differences():
                self.shared.apply()
            # A copy is not closed either, as it may hold the original's file descriptors.
            return faithful_copy(given, seed) if as_copy else given
        made = self._made() if self.is_stock else with_globals_seeded(seed, self._made)
        if self.shared and self.shared.keep_differences():
            made.close()
            self.shared.apply()
            made = with_globals_seeded(seed, self._made)
        if not is_leased(made):  # Otherwise a function has passed on one that is in use.
            opened.callback(made.close)
        return made

    def wrapped(self, bare: AnyEnv, opened: contextlib.ExitStack) -> Env:
        if not (self.setup.wrappers or self.viewer):
            return bare if isinstance(bare, Env) else GymEnv(bare, self.env_id)
        classic = as_classic(bare)
        if not is_plain(classic):
            raise InappropriateParameterSetting(
                f"Wrappers and rendering need gymnasium's interface, which {classic.name} lacks."
            )
        env = self.setup.wrapped(classic.wrapped_env, self.viewer)
        opened.callback(env.close)
        return GymEnv(env, self.env_id)

    def _made(self) -> AnyEnv:
        if isinstance(self.source, str):
            mode = {"render_mode": self.viewer.render_mode} if self.viewer else {}
            return make_gymnasium(self.source, {**self.setup.make_arguments, **mode})
        assert callable(self.source)
        if not isinstance(made := self.source(), gymnasium.Env):
            raise WrongTypeError(f"{self.source} must return one gymnasium.Env, not {made!r}.")
        return made
