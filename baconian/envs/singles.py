"""The back end for ordinary environments, which step one by one, here, in workers or on Ray."""

import contextlib
import warnings
from collections.abc import Iterable

import numpy as np

from baconian.common.seeding import derive_seed
from baconian.envs.actors import ActorPool
from baconian.envs.back_end import BackEnd
from baconian.envs.changes import ChangeWatch
from baconian.envs.episodes import Episodes
from baconian.envs.instances import Instances
from baconian.envs.layers import innermost
from baconian.envs.outcomes import Outcomes, Reader, Shown
from baconian.envs.pool import Pool
from baconian.envs.share import SharedPool
from baconian.envs.trail import End, Trail
from baconian.envs.workers import WorkerPool


class Singles(BackEnd):
    """Each reset has a seed of its own, so replaying an episode's actions restores its environment.

    That is done after loading, after the loss of an actor, and after somebody else has played in
    it. If it `watches`, it notices what the user does to an environment that they hold.
    """

    def __init__(
        self,
        episodes: Episodes,
        instances: Instances,
        reader: Reader,
        workers: int,
        ray_address: str | None,
        watches: bool,
    ) -> None:
        super().__init__(episodes)
        self._instances, self._workers, maker = instances, workers, instances.maker
        self.has_time_limit = bool(instances.first.max_episode_steps)
        self.has_copies = maker.given_object is not None and (len(episodes) > 1 or workers > 0)
        self._outdated: set[int] = set()  # Copies of an object that has changed since.
        self._may_pay_otherwise = False
        self.pool: Pool
        if ray_address is not None:
            self.pool = ActorPool(
                ray_address, workers, instances, reader, episodes, self._bring_back
            )
        elif workers:
            self.pool = WorkerPool(workers, instances, reader, len(episodes))
        else:
            self.pool = instances.pool(reader, lambda index: episodes.astray.add(index))
        # The user may hold their object, or one that their function has passed on.
        is_held = watches and maker.env_id is None and (self.has_copies or not workers)
        self._watch = ChangeWatch(instances.first_bare) if is_held else None

    def catch_up(self) -> None:
        self._bring_back(self.episodes.astray)
        self._may_pay_otherwise = False

    def begin(self) -> tuple[list[int], Shown]:
        indices, resets, seeds = self.episodes.due, self.episodes.resets, {}
        for index in indices:
            # 31 bits, which environments that use NumPy's older generator accept too.
            seeds[index] = derive_seed(self.episodes.seed, index, resets[index]) % 2**31
            resets[index] += 1
            if index in self._outdated:
                self._renew(index, seeds[index])
        shown = self.pool.reset(seeds)
        for row, (index, seed) in enumerate(seeds.items()):
            self.episodes.trails[index] = trail = Trail(seed)
            trail.note_landmark(shown.observations[row])
        return indices, shown

    def step(self, actions: np.ndarray) -> Outcomes:
        outcomes = self.pool.step(actions)
        turn = ([actions.copy()], [outcomes.observations])
        for index, trail in enumerate(self.episodes.trails):
            if trail is not None:  # It sits out the step in which its episode was given up.
                trail.extend(*turn, index)
        return outcomes

    def would_interrupt(self, guest: BackEnd, most_steps: int) -> bool:
        steps = self.episodes.lengths.item(0)
        if not steps or self._workers or not isinstance(guest, Singles):
            return False
        may_be_endless = not self.has_time_limit and steps >= most_steps
        ours, theirs = self._instances.first, guest._instances.first
        return not may_be_endless and innermost(ours) is innermost(theirs)

    def note_how_it_stands(self) -> None:
        if self._watch is not None:
            self._watch.hand_over()

    def heed_changes(self) -> bool:
        """Each copy of a changed object is made anew before its next episode."""
        if self._watch is None or not self._watch.is_in_users_hands:
            return False
        change = self._watch.take_back()
        self._may_pay_otherwise |= change.is_any
        if change.is_any and self.has_copies:
            self._outdated.update(range(0 if self._workers else 1, len(self.episodes)))
        if change.may_have_moved and not self._workers:
            self.episodes.astray.add(0)
        return True

    def _renew(self, index: int, seed: int) -> None:
        if isinstance(self.pool, SharedPool):
            self.pool.renew(index, self._instances.recipe(), seed)
        else:
            self._instances.renew(index, self._instances.maker, seed)
        self._outdated.remove(index)

    def _bring_back(self, indices: Iterable[int]) -> None:
        """Replays the running episodes of those environments, or else gives them up."""
        episodes = self.episodes
        running = {index: episodes.trails[index] for index in sorted({*indices} - {*episodes.due})}
        trails = {i: trail for i, trail in running.items() if trail and trail.seed is not None}
        with contextlib.nullcontext() if self._workers else self._instances.first.uncounted():
            ends = dict(zip(trails, self.pool.replay(trails), strict=True))
        if lost := [index for index in running if not self._stands_at(index, ends.get(index))]:
            for index in lost:
                episodes.give_up(index)
            warnings.warn(
                "The environment does not repeat itself from its seed, or has been changed, so an "
                "interrupted episode is left unfinished, and a new one begins.",
                stacklevel=1,
            )

    def _stands_at(self, index: int, end: End) -> bool:
        if end is None or not np.array_equal(end[0], self.episodes.observations[index]):
            return False
        return self._may_pay_otherwise or end[1] == self.episodes.returns[index]
