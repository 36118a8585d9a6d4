"""The back end for a `gymnasium.vector.VectorEnv`, which steps all its environments at once."""

import contextlib
import copy
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode

from baconian.common.choices import MASK
from baconian.common.error import (
    InappropriateParameterSetting,
    ShapeNotCompatibleError,
    StateOrActionOutOfBoundError,
    WrongTypeError,
)
from baconian.common.seeding import derive_seed
from baconian.core.env import EnvSpec
from baconian.envs.back_end import BackEnd
from baconian.envs.batch_info import BatchInfo
from baconian.envs.episodes import Episodes
from baconian.envs.generators import CallersGenerators, OwnGenerators, with_globals_seeded
from baconian.envs.layers import refuse_running_statistics, time_limit_of
from baconian.envs.lease import lease_on
from baconian.envs.outcomes import Info, Outcomes, Reader, Shown
from baconian.envs.registration import is_stock_module

NativeEnv = gymnasium.vector.VectorEnv[Any, Any, Any]


class Native(BackEnd):
    """Only a reset of the whole batch can be seeded, so no episode can be replayed.

    `remake` gives another batch for a seed, where a library takes one only as the batch is made.
    """

    def __init__(
        self,
        episodes: Episodes,
        env: NativeEnv,
        reader: Reader,
        remake: Callable[[int], NativeEnv] | None = None,
    ) -> None:
        super().__init__(episodes)
        self.env, self._reader, self._remake = env, reader, remake
        self.has_time_limit = bool(time_limit_of(env))
        self._mode, self._lease = _autoreset_mode(env), lease_on(env)
        self._on_loss = lambda: episodes.astray.update(range(len(episodes)))
        # The libraries' own batches draw from no global generator, unless they hold a user's task.
        core = env.unwrapped
        is_stock = (
            core is env and is_stock_module(type(env).__module__) and not hasattr(env, "envs")
        )
        self._generators = None if is_stock else OwnGenerators()
        self._is_known = False  # whether it stands where `_ended` and `_starts` say
        self._ended = np.zeros(len(episodes), bool)
        self._has_ended_once = self._ended.copy()
        self._last_sights: dict[int, Any] = {}
        self._starts: dict[int, tuple[np.ndarray, Info]] = {}
        self._mask_method: Callable[[], Any] | None = None

    def catch_up(self) -> None:
        self.episodes.drop()
        self._is_known = False

    def begin(self) -> tuple[list[int], Shown] | None:
        due, resets, are_ended = self.episodes.due, self.episodes.resets, self._ended
        # A limit of ours may have cut an episode that goes on there, and only this can end it.
        is_stuck = len(due) == len(are_ended) > len(self._starts) + are_ended.sum()
        if not self._is_known or is_stuck:
            resets[0] += 1
            self._restart(derive_seed(self.episodes.seed, "batch", resets[0]) % 2**30)
        elif self._mode is AutoresetMode.DISABLED and are_ended.any():
            chosen = np.flatnonzero(are_ended)
            self._note_starts(chosen, *self._reset(options={"reset_mask": are_ended.copy()}))
            are_ended[:] = False
        starts, self._starts = {i: self._starts[i] for i in due if i in self._starts}, {}
        return (
            (list(starts), self._reader.shown(*zip(*starts.values(), strict=True)))
            if starts
            else None
        )

    def step(self, actions: np.ndarray) -> Outcomes:
        reader, count = self._reader, len(actions)
        result = self._call(self.env.step, _as_batch_of(reader.env_spec, actions))
        observations, rewards, terminated, truncated, info = _checked_step(result, count)
        observations, infos = self._packed(observations, "step"), self._infos(info)
        if self._mode is AutoresetMode.NEXT_STEP and self._ended.any():
            self._note_starts(np.flatnonzero(self._ended), observations, infos)
        self._ended = done = terminated | truncated
        self._has_ended_once |= done
        if self._mode is AutoresetMode.SAME_STEP and done.any():
            self._ended = np.zeros(count, bool)
            self._note_starts(np.flatnonzero(done), observations, infos)
            self._put_in_last_sights(np.flatnonzero(done), observations, infos)
            self._warn_of_lost_masks(np.flatnonzero(done & ~terminated), infos)
        may_lack_masks = done.copy()
        may_lack_masks[self.episodes.due] = True
        masks = reader.masks(observations, infos, may_lack_masks)
        terms = reader.terms(infos) if reader.summed else None
        return Outcomes(observations, masks, rewards, done.copy(), done & ~terminated, terms, infos)

    def would_interrupt(self, guest: BackEnd, most_steps: int) -> bool:
        """It waits until each has finished one, or else long episodes would never be seen whole."""
        if not (isinstance(guest, Native) and guest.env is self.env and self._is_known):
            return False
        may_be_endless = not self.has_time_limit and self.episodes.lengths.max() >= most_steps
        return not (may_be_endless or self.episodes.astray or self._has_ended_once.all())

    def _restart(self, seed: int) -> None:
        self._lease.take(self._on_loss)
        if self._generators is not None:
            with CallersGenerators():
                self._generators.seed(seed)
        if self._remake is not None:
            self.env = self._remake(seed)
        self._mask_method = batch_mask_method(self.env) if self._reader.needs_masks else None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "EnvPool seeds are fixed")
            self._note_starts(np.arange(len(self._ended)), *self._reset(seed=seed))
        self._ended[:], self._has_ended_once[:], self._is_known = False, False, True

    def _reset(self, **options: Any) -> tuple[np.ndarray, BatchInfo]:
        result = self._call(self.env.reset, **options)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise WrongTypeError("A vector environment's reset must return (observations, info).")
        return self._packed(result[0], "reset"), self._infos(result[1])

    def _call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._generators is None:
            return method(*args, **kwargs)
        with CallersGenerators():
            return self._generators.call(lambda: method(*args, **kwargs))

    def _infos(self, info: Info | None) -> BatchInfo:
        info = info or {}
        if self._mask_method is not None:  # It comes first, as for an ordinary environment.
            info = {key: value for key, value in info.items() if key != f"_{MASK}"}
            info[MASK] = self._call(self._mask_method)
        return BatchInfo(info, len(self._ended))

    def _packed(self, observations: Any, method: str) -> np.ndarray:
        space = self._reader.env_spec.obs_space
        try:
            packed, _ = space.as_batch(observations)
            space.check_choices(packed)
            if len(packed) != len(self._ended):
                raise ShapeNotCompatibleError(f"There are {len(packed)}, not {len(self._ended)}.")
        except (ShapeNotCompatibleError, StateOrActionOutOfBoundError) as error:
            raise type(error)(
                f"The observations from {method} are not as declared. {error}"
            ) from None
        return np.array(packed, order="C")

    def _note_starts(self, indices: np.ndarray, observations: np.ndarray, infos: BatchInfo) -> None:
        for index in indices.tolist():
            info = copy.deepcopy(infos[index]) if self._reader.needs_masks else {}
            self._starts[index] = observations[index].copy(), info

    def _put_in_last_sights(self, ended: np.ndarray, packed: np.ndarray, infos: BatchInfo) -> None:
        """In this mode a step shows the next episode's start. Its info has the last one's end."""
        if "final_obs" not in infos.batch:
            raise WrongTypeError(
                "The vector environment resets in the same step, and gives no info['final_obs'], "
                "so its episodes' last observations are lost."
            )
        finals = BatchInfo(infos.batch.get("final_info", {}), len(packed))
        for index in ended.tolist():
            last = infos[index]["final_obs"]
            self._check_not_overwritten(index, last, packed[index])
            packed[index] = self._reader.env_spec.obs_space.pack(last)
            if "final_info" in infos.batch:  # If it is empty too, since the rest is the reset's.
                infos.replaced[index] = finals[index]

    def _warn_of_lost_masks(self, truncated: np.ndarray, infos: BatchInfo) -> None:
        if self._mask_method is not None and any(MASK not in infos[i] for i in truncated.tolist()):
            warnings.warn(
                "A reset in the same step comes before action_masks can give the mask at a time "
                f'limit, so targets there count every action as allowed. Give info["{MASK}"] too, '
                "or use another autoreset_mode.",
                stacklevel=1,
            )

    def _check_not_overwritten(self, index: int, last: Any, start: np.ndarray) -> None:
        """gymnasium keeps no copy of a last observation, so the task's reset may write over it."""
        pack, earlier = self._reader.env_spec.obs_space.pack, self.episodes.observations[index]
        is_reused = isinstance(last, np.ndarray | dict) and last is self._last_sights.get(index)
        self._last_sights[index] = last
        if is_reused and pack(last).tobytes() == start.tobytes() != earlier.tobytes():
            raise InappropriateParameterSetting(
                "The task reuses one array for its observations, so a reset in the same step "
                "destroys each episode's last. Return copies, or use another autoreset_mode."
            )


def first_info(env: NativeEnv) -> Info:
    """What a reset says of the first environment."""
    lease_on(env).take(lambda: None)
    with warnings.catch_warnings(action="ignore"):
        _, info = with_globals_seeded(0, lambda: env.reset(seed=0))
    return BatchInfo(info or {}, env.num_envs)[0]


def native_spec(env: NativeEnv) -> EnvSpec:
    refuse_running_statistics(env)
    spaces = [getattr(env, f"single_{kind}_space", None) for kind in ("observation", "action")]
    if not all(isinstance(space, gymnasium.Space) for space in spaces):
        raise WrongTypeError(
            f"{type(env).__name__} needs a single_observation_space and a single_action_space."
        )
    return EnvSpec(*spaces)  # type: ignore[arg-type]


def batch_mask_method(env: NativeEnv) -> Callable[[], Any] | None:
    """`action_masks`, of the batch or of each environment in it."""
    core = env.unwrapped
    if method := getattr(env, "action_masks", None) or getattr(core, "action_masks", None):
        return method
    is_made_of_envs = isinstance(
        core, gymnasium.vector.SyncVectorEnv | gymnasium.vector.AsyncVectorEnv
    )
    if is_made_of_envs and all(core.call("has_wrapper_attr", "action_masks")):  # type: ignore[attr-defined]
        return lambda: core.call("action_masks")  # type: ignore[attr-defined]
    return None


def _autoreset_mode(env: NativeEnv) -> AutoresetMode:
    core: Any = env.unwrapped
    # EnvPool and ALE can answer for fewer than all, in the order in which they finish.
    sizes = getattr(core, "config", vars(core)) if hasattr(core, "recv") else {}
    if sizes.get("batch_size", env.num_envs) != env.num_envs:
        raise InappropriateParameterSetting(
            "The vector environment must step all its environments together: leave batch_size out."
        )
    # The attribute comes first, since ALE's batches all share one `metadata`.
    mode = getattr(core, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
    with contextlib.suppress(ValueError):
        return AutoresetMode(mode)
    raise InappropriateParameterSetting(
        f'{type(env).__name__} must say when it resets: set metadata["autoreset_mode"] to a '
        "gymnasium.vector.AutoresetMode."
    )


def _as_batch_of(spec: EnvSpec, actions: np.ndarray) -> Any:
    space = spec.action_space
    return space.join_leaves(leaf.copy() for leaf in space.split_leaves(actions))


def _checked_step(result: Any, count: int) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any]:
    try:
        observations, rewards, terminated, truncated, info = result
        rewards = np.array(rewards, float).reshape(count)
        terminated, truncated = (np.array(x, bool).reshape(count) for x in (terminated, truncated))
    except (TypeError, ValueError) as error:
        raise WrongTypeError(
            "A vector environment's step must return (observations, rewards, terminated, "
            f"truncated, info), each with a row for its {count} environments: {error}."
        ) from None
    return observations, rewards, terminated, truncated, info
