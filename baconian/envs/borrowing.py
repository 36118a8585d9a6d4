"""Vectors that play in environments which others hold: a script, or the vector that trains."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from baconian.common.error import UsageError
from baconian.common.seeding import derive_seed
from baconian.core.env import Env
from baconian.envs import finding
from baconian.envs.episodes import Episode
from baconian.envs.gym_env import with_mask
from baconian.envs.maker import EnvMaker
from baconian.envs.setup import EnvSetup
from baconian.envs.trail import Trail
from baconian.envs.vector import VectorEnv
from baconian.envs.viewer import Viewer


def around(env: Env | VectorEnv) -> VectorEnv:
    """The vector that steps `env` itself, picking up where its owner has left it."""
    if isinstance(env, VectorEnv):
        return env
    if env.sampler_state is None:
        env.sampler_state = _Borrowed(env)
    env.sampler_state.catch_up()
    return env.sampler_state


def for_evaluation(
    host: VectorEnv, fallback_time_limit: int | None = None, viewer: Viewer | None = None
) -> VectorEnv:
    """The task of `host` with seeds of its own, in the first of its environments as a rule.

    Only a stock id is known to make any number, and only an id can be made to render.
    """
    options: dict[str, Any] = {
        "seed": derive_seed(host.episodes.seed, "test envs"),
        "env_spec": host.env_spec,
        "summed": host.reader.summed,
        "fallback_time_limit": fallback_time_limit,
        "name": f"{host.name}_twin",
    }
    maker = host.maker
    if maker.env_id is not None and (viewer or maker.is_stock):
        setup = replace(maker.setup, num_envs=1)
        setup = replace(setup, vectorization="python") if viewer else setup
        return EnvsForTests(EnvMaker(maker.source, setup, viewer), **options)
    return _Guest(host, viewer, **options)


class EnvsForTests(VectorEnv):
    is_for_tests = True


class _Guest(EnvsForTests):
    """Plays in an environment that `host` has made, and that a script may be stepping.

    A native batch's episodes could not be replayed, so it gets one of its own if it can.
    """

    def __init__(self, host: VectorEnv, viewer: Viewer | None, **options: Any) -> None:
        setup = EnvSetup({}, host.maker.setup.wrappers)
        super().__init__(EnvMaker(self._lent_by_host, setup, viewer), **options)
        self._host = host

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """What it does to the environment is no change of the user's."""
        was_in_users_hands = self._host.heed_changes()
        with contextlib.ExitStack() as stack:
            if was_in_users_hands:
                stack.callback(self._host.note_how_it_stands)
            if not finding.is_native(self.instances):
                stack.enter_context(self.instances.first.lent())
            stack.callback(lambda: self.episodes.drop())
            yield

    def _lent_by_host(self) -> Any:
        host, instances = self._host, self._host.instances
        is_one_more = host.workers > 0
        try:
            bare = instances.first_bare
            if isinstance(bare, gymnasium.vector.VectorEnv) and host.maker.given_object is None:
                is_one_more = True
                return host.maker.made()
        except Exception as error:
            if is_one_more:
                raise UsageError(
                    "With env_workers, ray_address or a vector environment, evaluations need one "
                    f"more environment, and making it failed: {error!r}. Set eval_episodes to 0, "
                    "or give an eval_env."
                ) from error
            raise
        instances.opened.callback(self.close)
        return bare


class _Borrowed(VectorEnv):
    """A vector around one environment that its owner may also step, reset and seed."""

    def __init__(self, env: Env) -> None:
        super().__init__(env, env_spec=env.env_spec, name=env.name)
        self._env = env
        self._seen_seed: int | None = None
        self._seen_counts = (0, 0)

    @property
    def env_id(self) -> str | None:
        return self._env.id_that_makes_it

    def catch_up(self) -> None:
        env, episodes = self._env, self.episodes
        if env.last_seed is not None and env.last_seed != self._seen_seed:
            self.seed(env.last_seed)
        if self._counts() != self._seen_counts and not episodes.astray - set(episodes.due):
            # Before its first step, an unseeded episode is as well replaced by a seeded one.
            episodes.drop()
            info = with_mask({}, env) if self.reader.needs_masks else {}
            if env.trajectory_level_step_count > 0 and all(x is not None for x in info.values()):
                shown = self.reader.shown([env.get_state()], [info])
                episodes.begin([0], shown)
                episodes.trails, episodes.astray = [Trail(None)], set()
        self._note_own_use()

    def set_status(self, val: str) -> None:
        super().set_status(val)
        self._env.set_status(val)

    def observe(self) -> None:
        super().observe()
        self._note_own_use()

    def step(self, actions: np.ndarray) -> list[Episode]:
        ended = super().step(actions)
        self._note_own_use()
        return ended

    def _note_own_use(self) -> None:
        self._seen_seed, self._seen_counts = self._env.last_seed, self._counts()

    def _counts(self) -> tuple[int, int]:
        return self._env.total_step_count_fn(), self._env.reset_count
