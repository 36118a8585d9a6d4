"""What acting draws on, kept apart so that one caller never changes what another gets."""

from collections.abc import Callable
from typing import Generic, TypeVar

from baconian.common.seeding import derive_seed
from baconian.common.state import Added, Parts, Stateful
from baconian.core.basic import Basic
from baconian.core.onlookers import Asker

_Part = TypeVar("_Part", bound=Stateful)


class PerAsker(Generic[_Part]):
    """One part for each of those who may ask `owner` for an action."""

    def __init__(self, owner: Basic, make: Callable[[Asker], _Part]) -> None:
        self._owner = owner
        self.parts = {asker: make(asker) for asker in Asker}

    @property
    def present(self) -> _Part:
        return self.parts[self._owner.asker]

    def declared_as(self, noun: str, *askers: Asker) -> Parts:
        """The state of those `askers`, or of all."""
        parts: dict[str, Stateful] = {}
        for asker in askers or Asker:
            part, is_in_format_1 = self.parts[asker], asker in (Asker.TRAINING, Asker.TESTING)
            parts[f"{asker.value}_{noun}"] = part if is_in_format_1 else Added(part)
        return parts


class StreamPerAsker(PerAsker[_Part]):
    """Random streams, which `make` starts from a seed."""

    def __init__(
        self, owner: Basic, make: Callable[[int], _Part], training_seed: int, testing_seed: int
    ) -> None:
        self._make = make
        seeds = {
            Asker.TRAINING: training_seed,
            Asker.TRAINING_ENV: derive_seed(training_seed, "env"),
            Asker.OTHER_THREAD: derive_seed(testing_seed, "thread"),
            **_seeds_for_tests(testing_seed),
        }
        super().__init__(owner, lambda asker: make(seeds[asker]))

    def seed_testing(self, seed: int) -> None:
        self.parts |= {asker: self._make(own) for asker, own in _seeds_for_tests(seed).items()}


def _seeds_for_tests(seed: int) -> dict[Asker, int]:
    return {Asker.TESTING: seed, Asker.TESTING_ENV: derive_seed(seed, "env")}
