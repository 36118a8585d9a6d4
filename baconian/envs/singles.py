"""The back end for ordinary environments, which step one by one, here or in workers."""

import contextlib
import warnings

import numpy as np

from baconian.common.seeding import derive_seed
from baconian.envs.back_end import BackEnd
from baconian.envs.changes import ChangeWatch
from baconian.envs.episodes import Episodes
from baconian.envs.instances import Instances
from baconian.envs.layers import innermost
from baconian.envs.outcomes import Outcomes, Reader, Shown
from baconian.envs.pool import Pool
from baconian.envs.trail import Trail
from baconian.envs.workers import WorkerPool


class Singles(BackEnd):
    """Each reset has a seed of its own, so replaying an episode's actions restores its environment.

    That is done after loading, and after somebody else has played in it. If it `watches`, it
    notices what the user does to an environment that they hold.
    """

    def __init__(
        self, episodes: Episodes, instances: Instances, reader: Reader, workers: int, watches: bool
    ) -> None:
        super().__init__(episodes)
        self._instances, self._workers, maker = instances, workers, instances.maker
        self.has_time_limit = bool(instances.first.max_episode_steps)
        self.has_copies = maker.given_object is not None and (len(episodes) > 1 or workers > 0)
        self._outdated: set[int] = set()  # Copies of an object that has changed since.
        self._may_pay_otherwise = False
        self.pool: Pool = (
            self._started_workers(reader)
            if workers
            else instances.pool(reader, lambda index: episodes.astray.add(index))
        )
        # The user may hold their object, or one that their function has passed on.
        is_held = watches and maker.env_id is None and (self.has_copies or not workers)
        self._watch = ChangeWatch(instances.first_bare) if is_held else None

    def catch_up(self) -> None:
        episodes = self.episodes
        running = sorted(episodes.astray - set(episodes.due))
        lost = [index for index in running if not self._returns_to_episode(index)]
        self._may_pay_otherwise = False
        for index in lost:
            episodes.give_up(index)
        if lost:
            warnings.warn(
                "The environment does not repeat itself from its seed, or has been changed, so an "
                "interrupted episode is left unfinished, and a new one begins.",
                stacklevel=1,
            )

    def begin(self) -> tuple[list[int], Shown]:
        indices, resets, starts = self.episodes.due, self.episodes.resets, []
        for index in indices:
            # 31 bits, which environments that use NumPy's older generator accept too.
            own_seed = derive_seed(self.episodes.seed, index, resets[index]) % 2**31
            resets[index] += 1
            if index in self._outdated:
                self._renew(index, own_seed)
            starts.append(self.pool.reset(index, own_seed))
            self.episodes.trails[index] = trail = Trail(own_seed)
            trail.note_landmark(starts[-1].observations[0])
        if len(starts) == 1:
            return indices, starts[0]
        observations, masks = zip(*starts, strict=True)
        joined = None if masks[0] is None else np.concatenate(masks)
        return indices, Shown(np.concatenate(observations), joined)

    def step(self, actions: np.ndarray) -> Outcomes:
        outcomes = self.pool.step(actions)
        turn = ([actions.copy()], [outcomes.observations])
        for index, trail in enumerate(self.episodes.trails):
            assert trail is not None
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

    def _started_workers(self, reader: Reader) -> WorkerPool:
        instances = self._instances
        recipe = instances.recipe()
        instances.close()
        pool = WorkerPool(recipe, instances.seed, reader, len(self.episodes), self._workers)
        instances.opened.callback(pool.close)
        return pool

    def _renew(self, index: int, seed: int) -> None:
        if isinstance(self.pool, WorkerPool):
            self.pool.renew(index, self._instances.recipe(), seed)
        else:
            self._instances.renew(index, self._instances.maker, seed)
        self._outdated.remove(index)

    def _returns_to_episode(self, index: int) -> bool:
        episodes, pool = self.episodes, self.pool
        if (trail := episodes.trails[index]) is None or trail.seed is None:
            return False
        with contextlib.nullcontext() if self._workers else self._instances.first.uncounted():
            first = pool.reset(index, trail.seed).observations[0]
            end = trail.replayed(first, lambda action: pool.step_one(index, action))
        if end is None or not np.array_equal(end[0], episodes.observations[index]):
            return False
        return self._may_pay_otherwise or end[1] == episodes.returns[index]
