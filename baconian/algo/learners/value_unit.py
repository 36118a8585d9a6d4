"""The unit in which a value network gives returns."""

from collections.abc import Callable

from baconian.algo.maths.returns import horizon_scale
from baconian.common.state import Role, Slot, Values


class ValueUnit(Slot):
    """The factor on rewards at the present `gamma()`. It is stored, as the weights depend on it."""

    may_be_absent = True

    def __init__(self, gamma: Callable[[], float]) -> None:
        super().__init__(Role.MODEL)
        self._gamma = gamma
        self._is_scaled = True

    @property
    def reward_scale(self) -> float:
        return horizon_scale(self._gamma()) if self._is_scaled else 1.0

    def read(self) -> Values:
        return {"is_scaled": self._is_scaled}

    def check(self, values: Values) -> None:
        pass

    def write(self, values: Values) -> None:
        # Weights that were stored without their unit learned plain returns from a gamma of 0.999.
        self._is_scaled = values.get("is_scaled", self._gamma() < 0.999)
