"""The flow of a run that a spec describes."""

from collections.abc import Callable

from baconian.experiment.experiment import STEP_LIMIT
from baconian.experiment.flow import FuncAndArgs, TrainTestFlow, as_func_dict
from baconian.experiment.spec_agent import SpecAgent


class SpecFlow(TrainTestFlow):
    """An evaluation that needs the training environment waits until its episode has ended.

    The sample pauses there and later goes on, so training is as it would be with no evaluation.
    """

    def __init__(self, agent: SpecAgent, evaluate: Callable[[], None]) -> None:
        settings = agent.spec.config
        eval_every = settings["eval_every"] if settings["eval_episodes"] else 0
        first_update = max(agent.train_every, agent.plan.start_train_after)
        config = {
            "TRAIN_EVERY_SAMPLE_COUNT": agent.train_every,
            "START_TRAIN_AFTER_SAMPLE_COUNT": first_update - 1,
            "TEST_EVERY_SAMPLE_COUNT": eval_every,
            "START_TEST_AFTER_SAMPLE_COUNT": eval_every - 1,
        }
        steps: dict[str, FuncAndArgs | None] = {
            "sample": (agent.advance, (), {}),
            "train": (agent.update, (), {}),
            "test": (evaluate, (), {}) if eval_every else None,
        }
        end_point = {STEP_LIMIT: agent.spec.steps}
        super().__init__(lambda: agent.step_count, config, as_func_dict(steps), end_point=end_point)
        self._agent = agent

    def _pass(self) -> None:
        if not self._owes_a_test:
            self._agent.advance()
            self._after_sample()
        elif not self._may_test() and self._agent.advance_until(self._may_test):
            self._after_sample()
        if self._owes_a_test and self._may_test():
            self._test()

    def _may_test(self) -> bool:
        return self._agent.is_test_env_free
