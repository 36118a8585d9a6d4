"""Playing with a rule, which is any function from an observation to an action. No TensorFlow."""

import contextlib
import inspect
import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from baconian.common.checks import whole_number
from baconian.common.choices import MASK
from baconian.common.error import (
    InappropriateParameterSetting,
    ShapeNotCompatibleError,
    StateOrActionOutOfBoundError,
)
from baconian.config.template import load_template
from baconian.envs.borrowing import EnvsForTests
from baconian.envs.evaluation import EvaluationResult, seed_of
from baconian.envs.generators import with_globals_seeded
from baconian.envs.maker import EnvMaker, EnvSource
from baconian.envs.sampler import Actor, RandomActor, Sampler
from baconian.envs.setup import EnvSetup
from baconian.envs.vector import VectorEnv

Rule = Callable[..., Any]
_SETTINGS = (
    "env_kwargs",
    "wrappers",
    "vectorization",
    "action_masks",
    "sum_info",
    "eval_episode_limit",
)


def envs_for_rule(env: EnvSource, config: Mapping[str, Any]) -> VectorEnv:
    """`env` as a run with the settings `config` would evaluate in it."""
    template = load_template("run")
    for key in sorted(template.check(config).keys() - _SETTINGS):
        raise InappropriateParameterSetting(
            f"{key} has no use for a rule. The settings are {', '.join(_SETTINGS)}."
        )
    settings = template.layered(config)
    if settings["env_kwargs"] and not isinstance(env, str):
        raise InappropriateParameterSetting(
            "env_kwargs needs an environment that is given by its id."
        )
    setup = EnvSetup(settings["env_kwargs"], settings["wrappers"], settings["vectorization"])
    return EnvsForTests(
        EnvMaker(env, setup),
        seed=0,
        finds_masks=settings["action_masks"],
        summed=settings["sum_info"],
        fallback_time_limit=settings["eval_episode_limit"],
    )


def play_rule(rule: Rule | None, envs: VectorEnv, episodes: int, seed: int) -> EvaluationResult:
    """The episodes that an agent's `evaluate` plays for `seed`. With no `rule`, at random."""
    count, own_seed = whole_number("The number of episodes", episodes, 1), seed_of(seed, "rule")
    actor = RandomActor(envs.env_spec, own_seed) if rule is None else _RuleActor(rule, envs)
    envs.seed(seed_of(seed, "evaluation"))
    # A rule that draws from the global generators then repeats itself too.
    return with_globals_seeded(own_seed, lambda: play(actor, envs, count))


def play(actor: Actor, envs: VectorEnv, episodes: int) -> EvaluationResult:
    """The next episodes of `envs`, by an `actor` that has not trained."""
    envs.set_status("TEST")
    cuts = envs.cut_count
    played = Sampler.play(envs, actor, episodes)
    return EvaluationResult.of(played, 0, envs.cut_count - cuts, envs.reader.summed)


class _RuleActor:
    """Asks `rule` about one observation at a time, however many environments there are."""

    def __init__(self, rule: Rule, envs: VectorEnv) -> None:
        self._rule, self._envs, self._spec = rule, envs, envs.env_spec
        self._filler = RandomActor(self._spec, 0)
        self._takes_mask = False
        with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
            self._takes_mask = MASK in inspect.signature(rule).parameters

    def predict(self, **kwargs: Any) -> Any:
        obs, masks = kwargs["obs"], kwargs.get(MASK)
        if not kwargs.get("batch_flag"):
            return self._action(obs, masks)
        # One that sits a turn out shows a final observation, for which a rule may have no answer.
        actions, idle = self._filler.predict(**kwargs), self._envs.episodes.due
        for index in sorted(set(range(len(obs))) - set(idle)):
            mask = None if masks is None else masks[index]
            actions[index] = self._action(self._spec.obs_space.unpack(obs[index]), mask)
        return actions

    def _action(self, obs: Any, mask: np.ndarray | None) -> np.ndarray:
        options = {MASK: None if mask is None else mask.copy()} if self._takes_mask else {}
        action, space = self._rule(obs, **options), self._spec.action_space
        try:
            packed = space.pack(action)
            if space.is_finite(packed) and space.contains(space.unpack(packed)):
                return packed
            kind, reason = StateOrActionOutOfBoundError, ""
        except (ShapeNotCompatibleError, StateOrActionOutOfBoundError) as error:
            kind, reason = type(error), f" {error}"  # type: ignore[assignment]
        raise kind(
            f"The rule gave {reprlib.repr(action)} for the observation {reprlib.repr(obs)}, which "
            f"is not in the action space {space}.{reason}"
        )
