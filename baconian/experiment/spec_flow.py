"""The flow of a run that a spec describes."""

import math
from collections.abc import Callable

from baconian.experiment.experiment import STEP_LIMIT
from baconian.experiment.flow import FuncAndArgs, TrainTestFlow, as_func_dict
from baconian.experiment.spec_agent import SpecAgent


class SpecFlow(TrainTestFlow):
    """A pass is a block of samples and their updates, which ends where anything else falls due.

    An evaluation that needs the training environment waits until its episode has ended. The sample
    pauses there and later goes on, so training is as it would be with no evaluation.
    """

    pauses_anywhere = True

    def __init__(self, agent: SpecAgent, evaluate: Callable[[], None]) -> None:
        settings = agent.spec.config
        self._eval_every = every = settings["eval_every"] if settings["eval_episodes"] else 0
        config = {"TEST_EVERY_SAMPLE_COUNT": every, "START_TEST_AFTER_SAMPLE_COUNT": every - 1}
        steps: dict[str, FuncAndArgs | None] = {
            "sample": (agent.advance, (), {}),
            "train": None,
            "test": (evaluate, (), {}) if every else None,
        }
        end_point = {STEP_LIMIT: agent.spec.steps}
        super().__init__(lambda: agent.step_count, config, as_func_dict(steps), end_point=end_point)
        self._agent = agent

    def _pass(self) -> None:
        if not self._owes_a_test:
            self._agent.advance(self._next_event())
            self._after_sample()
        elif not self._may_test() and self._agent.advance_until(self._may_test):
            self._after_sample()
        if self._owes_a_test and self._may_test():
            self._test()

    def _may_test(self) -> bool:
        return self._agent.is_test_env_free

    def _next_event(self) -> float:
        """The step of the next row of the log, checkpoint or evaluation, or else the last."""
        now, settings, every = self._agent.step_count, self._agent.spec.config, self._eval_every
        # A paused sample may have passed one.
        began = now - len(self._agent.train_envs.log)
        intervals = filter(None, (settings["log_every"], settings["checkpoint_every"]))
        test = max(self._last_run.get("test", 0) + every, every) if every else math.inf
        return min(test, self.limits[STEP_LIMIT], *((began // n + 1) * n for n in intervals))
