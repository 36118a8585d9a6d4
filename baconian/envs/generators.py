"""Randomness that an environment draws from outside `np_random`, made to follow its seed too."""

import contextlib
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import gymnasium
import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from baconian.common.seeding import derive_seed
from baconian.core.env import Env
from baconian.envs.layers import AnyEnv, innermost, layers_of

_Result = TypeVar("_Result")
_thread = threading.local()

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_GLOBALS = (np.random.random.__self__, random.random.__self__)  # type: ignore[attr-defined]


class OwnGenerators:
    """One environment's states of `np.random` and `random`. Use it within `CallersGenerators`."""

    def __init__(self) -> None:
        self._numpy, self._python = np.random.MT19937(0), random.Random(0).getstate()

    def seed(self, seed: int) -> None:
        set_bit_generator(self._numpy)
        # The two are one algorithm, and must not give the same numbers.
        np.random.seed(seed % 2**32)
        self._python = random.Random(seed + 2**32).getstate()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        set_bit_generator(self._numpy)
        random.setstate(self._python)
        try:
            return function(*arguments)
        finally:
            self._python = random.getstate()


class CallersGenerators:
    """A context that puts `np.random` and `random` back as it found them."""

    def __enter__(self) -> None:
        self._numpy, self._python = get_bit_generator(), random.getstate()

    def __exit__(self, *exc_info: object) -> None:
        set_bit_generator(self._numpy)
        random.setstate(self._python)


@contextlib.contextmanager
def keeping_spare_normal() -> Iterator[None]:
    """NumPy draws normals in pairs, and drops the spare one whenever its generator is swapped.

    Reading that takes as long as several steps, so only the outermost block does.
    """
    if getattr(_thread, "is_keeping", False):
        yield
        return
    before: Any = np.random.get_state(legacy=False)
    _thread.is_keeping = True
    try:
        yield
    finally:
        _thread.is_keeping = False
        if before["has_gauss"]:
            after: Any = np.random.get_state(legacy=False)
            if all(np.array_equal(after["state"].get(k), v) for k, v in before["state"].items()):
                np.random.set_state(before)


def with_globals_seeded(seed: int, function: Callable[[], _Result]) -> _Result:
    """Calls `function` with global generators that `seed` decides."""
    generators = OwnGenerators()
    with keeping_spare_normal(), CallersGenerators():
        generators.seed(seed)
        return generators.call(function)


def seed_parts(env: AnyEnv, seed: int) -> None:
    """Seeds what gymnasium leaves out: spaces, other generators, and a forgotten `np_random`."""
    layers = [layer for layer in layers_of(env) if not isinstance(layer, Env)]
    named = (
        getattr(x, name, None) for x in layers for name in ("observation_space", "action_space")
    )
    spaces = {id(space): space for space in named if isinstance(space, gymnasium.Space)}
    for number, space in enumerate(spaces.values(), 1):
        space.seed(seed + number * 2**32)
    reseed((x for layer in layers for name, x in vars(layer).items() if name != "_np_random"), seed)
    core = innermost(env)
    if layers and isinstance(core._np_random, np.random.Generator | None):
        gymnasium.Env.reset(core, seed=seed)


def reseed(parts: Iterable[Any], seed: int) -> None:
    """Restarts each generator among `parts`, other than the global ones, on a stream of its own."""
    generators = (part for part in parts if isinstance(part, _GENERATORS) and part not in _GLOBALS)
    for number, part in enumerate(generators):
        own_seed = derive_seed(seed, "generator", number) % 2**32
        if isinstance(part, np.random.Generator):
            part.bit_generator.state = type(part.bit_generator)(own_seed).state
        else:
            part.seed(own_seed)
