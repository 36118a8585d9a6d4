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
_NOTHING = contextlib.nullcontext()

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_GLOBALS = (np.random.random.__self__, random.random.__self__)  # type: ignore[attr-defined]


class OwnGenerators:
    """One environment's states of `np.random`, `random` and the generators in its attributes.

    They hold only during its calls, as a script may use the same generators. Use it within
    `CallersGenerators`.
    """

    def __init__(self) -> None:
        self._numpy, self._python = np.random.MT19937(0), random.Random(0).getstate()
        self._held: list[Any] = []
        self._states: list[Any] = []

    def seed(self, seed: int, env: AnyEnv | None = None) -> None:
        set_bit_generator(self._numpy)
        # The two are one algorithm, and must not give the same numbers.
        np.random.seed(seed % 2**32)
        self._python = random.Random(seed + 2**32).getstate()
        self._held = [] if env is None else _generators_of(env)
        callers = list(map(_state_of, self._held))
        reseed(self._held, seed)
        self._states = list(map(_swap_state, self._held, callers))

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        set_bit_generator(self._numpy)
        random.setstate(self._python)
        callers = self._held and list(map(_swap_state, self._held, self._states))
        try:
            return function(*arguments)
        finally:
            self._python = random.getstate()
            if callers:
                self._states = list(map(_swap_state, self._held, callers))


class CallersGenerators:
    """A context that puts `np.random` and `random` back as it found them."""

    def __enter__(self) -> None:
        self._numpy, self._python = get_bit_generator(), random.getstate()

    def __exit__(self, *exc_info: object) -> None:
        set_bit_generator(self._numpy)
        random.setstate(self._python)


def keeping_spare_normal() -> contextlib.AbstractContextManager[None]:
    """NumPy draws normals in pairs, and drops the spare one whenever its generator is swapped.

    Reading that takes as long as several steps, so only the outermost block does.
    """
    return _NOTHING if getattr(_thread, "is_keeping", False) else _keeping_spare_normal()


@contextlib.contextmanager
def _keeping_spare_normal() -> Iterator[None]:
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


def with_globals_seeded(
    seed: int, function: Callable[[], _Result], env: AnyEnv | None = None
) -> _Result:
    """Calls `function` with global generators that `seed` decides, and those of `env` too."""
    generators = OwnGenerators()
    with keeping_spare_normal(), CallersGenerators():
        generators.seed(seed, env)
        return generators.call(function)


def seed_parts(env: AnyEnv, seed: int) -> None:
    """Seeds what gymnasium leaves out: the spaces, and `np_random` if `reset` forgets to."""
    layers = [layer for layer in layers_of(env) if not isinstance(layer, Env)]
    named = (
        getattr(x, name, None) for x in layers for name in ("observation_space", "action_space")
    )
    spaces = {id(space): space for space in named if isinstance(space, gymnasium.Space)}
    for number, space in enumerate(spaces.values(), 1):
        space.seed(seed + number * 2**32)
    core = innermost(env)
    if layers and isinstance(core._np_random, np.random.Generator | None):
        gymnasium.Env.reset(core, seed=seed)


def reseed(parts: Iterable[Any], seed: int) -> None:
    """Restarts each generator among `parts`, other than the global ones, on a stream of its own."""
    for number, part in enumerate(filter(_is_generator, parts)):
        own_seed = derive_seed(seed, "generator", number) % 2**32
        if isinstance(part, np.random.Generator):
            part.bit_generator.state = type(part.bit_generator)(own_seed).state
        else:
            part.seed(own_seed)


def _is_generator(part: Any) -> bool:
    has_state = isinstance(part, _GENERATORS) and not isinstance(part, random.SystemRandom)
    return has_state and part not in _GLOBALS


def _generators_of(env: AnyEnv) -> list[Any]:
    """Without `np_random`, under any name: gymnasium seeds that."""
    layers = list(layers_of(env))
    seeded = [vars(layer).get("_np_random") for layer in layers]
    found = (x for layer in layers for x in vars(layer).values() if _is_generator(x))
    return [generator for generator in dict.fromkeys(found) if generator not in seeded]


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    is_numpy = isinstance(generator, np.random.RandomState)
    return generator.get_state(legacy=False) if is_numpy else generator.getstate()


def _swap_state(generator: Any, state: Any) -> Any:
    earlier = _state_of(generator)
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.setstate(state)
    return earlier
