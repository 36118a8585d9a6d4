"""Flows that train on real steps and on a model's."""

from collections.abc import Mapping
from typing import Any, ClassVar

from baconian.common.schedulers import read_clock
from baconian.experiment.flow import TimedFlow

_START_TRAINING = "START_TRAIN_ALGO_AFTER_SAMPLE_COUNT"


class DynaFlow(TimedFlow):
    """Each pass samples for real, and then takes each of its other steps that is due.

    `train_dynamics` gets the pass's real sample as `batch_data`, and
    `train_algo_from_synthesized_data` gets the model's.
    """

    required_func: ClassVar[tuple[str, ...]] = (
        "train_algo",
        "train_algo_from_synthesized_data",
        "train_dynamics",
        "test_algo",
        "test_dynamics",
        "sample_from_real_env",
        "sample_from_dynamics_env",
    )
    required_key_dict: ClassVar[Mapping[str, Any]] = {
        "TEST_ALGO_EVERY_REAL_SAMPLE_COUNT": 1000,
        "TEST_DYNAMICS_EVERY_REAL_SAMPLE_COUNT": 1000,
        "TRAIN_ALGO_EVERY_REAL_SAMPLE_COUNT_FROM_REAL_ENV": 1000,
        "TRAIN_ALGO_EVERY_REAL_SAMPLE_COUNT_FROM_DYNAMICS_ENV": 1000,
        "TRAIN_DYNAMICS_EVERY_REAL_SAMPLE_COUNT": 1000,
        _START_TRAINING: 1,
        "START_TRAIN_DYNAMICS_AFTER_SAMPLE_COUNT": 1,
        "START_TEST_DYNAMICS_AFTER_SAMPLE_COUNT": 1,
        "START_TEST_ALGO_AFTER_SAMPLE_COUNT": 1,
        "WARM_UP_DYNAMICS_SAMPLES": 1000,
    }

    def _pass(self) -> None:
        real_sample = self._call_func("sample_from_real_env")
        self._train_on_real_steps()
        if self._take_turn_in_model():
            self._train_in_model()
        self._fit_model(real_sample)
        self._test()

    def _train_on_real_steps(self) -> None:
        every = "TRAIN_ALGO_EVERY_REAL_SAMPLE_COUNT_FROM_REAL_ENV"
        self._call_if_due("train_algo", every, _START_TRAINING)

    def _take_turn_in_model(self) -> bool:
        is_warm = read_clock(self.time_step_func) >= self.parameters("WARM_UP_DYNAMICS_SAMPLES")
        every = "TRAIN_ALGO_EVERY_REAL_SAMPLE_COUNT_FROM_DYNAMICS_ENV"
        return is_warm and self._take_turn("sample_from_dynamics_env", every, _START_TRAINING)

    def _train_in_model(self) -> None:
        sample = self._call_func("sample_from_dynamics_env")
        self._call_func("train_algo_from_synthesized_data", batch_data=sample)

    def _fit_model(self, real_sample: Any) -> None:
        keys = ("TRAIN_DYNAMICS_EVERY_REAL_SAMPLE_COUNT", "START_TRAIN_DYNAMICS_AFTER_SAMPLE_COUNT")
        self._call_if_due("train_dynamics", *keys, batch_data=real_sample)

    def _test(self) -> None:
        for part in ("ALGO", "DYNAMICS"):
            keys = (f"TEST_{part}_EVERY_REAL_SAMPLE_COUNT", f"START_TEST_{part}_AFTER_SAMPLE_COUNT")
            self._call_if_due(f"test_{part.lower()}", *keys)


class MEPPO_Flow(DynaFlow):
    """It fits the model first, and then trains in it until the validations keep failing."""

    required_func = (*DynaFlow.required_func, "validate_policy_on_ensemble")
    required_key_dict: ClassVar[Mapping[str, Any]] = {
        **DynaFlow.required_key_dict,
        "VALIDATION_THRESHOLD": 0.7,
        "VALIDATION_EVERY_FICTITIOUS_SET": 2,
        "SAMPLE_BEYOND_STOP_IMPROVEMENT": 3,
    }

    def _pass(self) -> None:
        self._fit_model(self._call_func("sample_from_real_env"))
        self._train_on_real_steps()
        if self._take_turn_in_model():
            self._train_while_it_gains()
        self._test()

    def _train_while_it_gains(self) -> None:
        failures = 0
        while failures < max(self.parameters("SAMPLE_BEYOND_STOP_IMPROVEMENT"), 1):
            for _ in range(max(self.parameters("VALIDATION_EVERY_FICTITIOUS_SET"), 1)):
                self._train_in_model()
                if self._is_ended():
                    return
            score = self._call_func("validate_policy_on_ensemble")
            has_gained = score is not None and score >= self.parameters("VALIDATION_THRESHOLD")
            failures = 0 if has_gained else failures + 1
