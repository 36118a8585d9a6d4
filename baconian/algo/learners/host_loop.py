"""Many turns in ordinary environments, and their updates, for which the counters tick once.

It takes the steps of `predict`, `append_to_memory` and `train`, to the same result bit for bit.
"""

from collections.abc import Callable
from typing import Any

from baconian.algo.learners.acting_algo import ActingAlgo
from baconian.algo.learners.graph_loop import are_stock
from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.algo.memory.sources import Draws
from baconian.envs.block import Block
from baconian.envs.episodes import Episode
from baconian.envs.vector import VectorEnv

_LEARNING_METHODS = ("append_to_memory", "note_samples", "train", "results_on_host")
_LONGEST_SAMPLE = 8  # Beyond so many turns, storing them together is quicker than one by one.


class HostLoop:
    """For an algorithm that stores after each `store_turns`.

    Where it may store and learn, a block holds many samples. Its last is left in the vector.
    """

    def __init__(self, algo: ActingAlgo, envs: VectorEnv, store_turns: int) -> None:
        self._algo, self._envs, self._store_turns = algo, envs, store_turns
        self._replay: Any = algo.learner if isinstance(algo, ReplayAlgo) else None
        self.samples = self.calls = 0
        """Those that the last block has stored, and its calls of `train`."""

    def run(
        self,
        block: Block,
        turns: int,
        should_pause: Callable[[], bool],
        calls_due: Callable[[], int | None],
    ) -> list[Episode]:
        """Takes `turns` to the end of a sample, unless an episode ends or it is paused first.

        At each sample's end, `calls_due` gives the number of updates, or None to stop there.
        """
        algo, envs, starts = self._algo, self._envs, list(self._envs.episodes.unmoved)
        goes_on = turns == self._store_turns and self._may_learn()
        fed, stored, results = algo.fed_settings(), 0, dict[str, float]()
        self.samples = self.calls = 0
        try:
            while block.step(self._actions_for(block, fed)) and not should_pause():
                if len(block.turns) < stored + turns:
                    continue
                if not goes_on or (calls := calls_due()) is None:
                    break
                if calls and not self._replay.memory.is_ready():
                    break
                self._replay.memory.append_turns(block.turns[stored:], () if stored else starts)
                fed, stored, self.samples = algo.fed_settings(), stored + turns, self.samples + 1
                for _ in range(calls):
                    results |= self._replay.train(None, None, True, fed)
                    self.calls += 1
        finally:
            ended = block.close()
            if stored:
                self._note(stored * envs.num_envs, results)
        return ended

    def _may_learn(self) -> bool:
        return (
            self._replay is not None
            and self._store_turns <= _LONGEST_SAMPLE
            and self._replay.source_kind is Draws
            and self._replay.memory.takes_turns
            and not len(self._envs.log)
            and are_stock(self._algo, *_LEARNING_METHODS)
        )

    def _actions_for(self, block: Block, fed: dict[str, Any]) -> Any:
        algo = self._algo
        is_warming = algo.steps_stored < algo.warm_up_steps
        return algo.acting(block.observations, None, True, is_warming, None, fed)

    def _note(self, steps: int, results: dict[str, float]) -> None:
        algo: Any = self._algo
        algo.note_samples(self._envs.log.take_first(steps))
        if self.calls:
            algo.note_updates(results, self.calls)
