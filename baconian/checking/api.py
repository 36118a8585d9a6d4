"""Plays an environment at random, and gathers what is wrong with it."""

import contextlib
import itertools
import time
import traceback
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from gymnasium.utils.env_checker import check_env
from gymnasium.vector import VectorEnv

from baconian.checking import symptoms
from baconian.checking.play import Moment, Tally, random_play
from baconian.checking.report import CheckReport, Finding
from baconian.common.error import BaconianError, WrongTypeError
from baconian.common.precision import check_actions_resolved
from baconian.config.action_kinds import algorithms_for, what_fits
from baconian.config.template import load_template
from baconian.core.env import Env, EnvSpec
from baconian.envs.finding import spaces_of, spec_of
from baconian.envs.generators import keeping_spare_normal, seed_parts, with_globals_seeded
from baconian.envs.gym_env import is_plain
from baconian.envs.instances import Instances
from baconian.envs.layers import innermost
from baconian.envs.maker import EnvMaker, EnvSource
from baconian.envs.setup import EnvSetup

_ENOUGH_STEPS, _ENOUGH_EPISODES, _SECONDS = 5000, 10, 2.0
_FEWEST_EPISODES, _MOST_SECONDS = 3, 6.0
_MOST_REPLAYED = 300


def check(
    env: EnvSource, config: Mapping[str, Any] | None = None, *, quiet: bool = False
) -> CheckReport:
    """Plays random episodes for a few seconds, and prints what would harm training.

    `env` is as for `train`, and `config` may give its `env_kwargs`, `wrappers` and `action_masks`.
    """
    settings = load_template("run").layered(config or {})
    maker = EnvMaker(env, EnvSetup(settings["env_kwargs"], settings["wrappers"]))
    instances = Instances(maker, 0, [0])
    with contextlib.closing(instances), keeping_spare_normal(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*WARN: ")  # gymnasium's advice, which ours replaces
        report = _made_and_examined(instances, settings["action_masks"])
    if not quiet:
        print(report)
    return report


def _made_and_examined(instances: Instances, finds_masks: bool) -> CheckReport:
    maker = instances.maker
    try:
        bare = instances.first_bare
    except BaconianError:  # such as an unknown id, which is no fault of an environment
        raise
    except Exception as error:
        name = maker.env_id or getattr(maker.source, "__name__", "The environment")
        return CheckReport(name, [_failure(error, "It could not be made.")])
    if isinstance(bare, VectorEnv):
        raise WrongTypeError(
            f"check plays one environment, and {type(bare).__name__} is a batch of them. Give one "
            "that it is made of, as an id, an object or a function. train takes the batch itself."
        )
    name = maker.env_id or type(innermost(bare)).__name__
    try:
        spec = (spec_of if finds_masks else spaces_of)(instances)
        return _examine(instances.first, spec, name)
    except Exception as error:
        advice = "It must take every action in its action space, unless a mask forbids it."
        return CheckReport(name, [_failure(error, advice)])


def _examine(env: Env, spec: EnvSpec, name: str) -> CheckReport:
    if not (algorithms := algorithms_for(spec.action_space, spec.obs_space)):
        problem = f"No algorithm takes the action space {spec.action_space}."
        return CheckReport(name, [Finding(problem, what_fits(spec.action_space), is_error=True)])
    check_actions_resolved(spec.action_space)
    tally = with_globals_seeded(0, lambda: _tally_of(env, spec), env)
    findings = [
        *symptoms.of_observations(tally, spec.obs_space),
        *_of_seeding(env, spec, min(tally.steps // 8 + 2, _MOST_REPLAYED)),
    ]
    # It stops at its first complaint, which would repeat one of these, and it heeds no mask.
    if not (findings or spec.has_masks):
        findings += with_globals_seeded(0, lambda: list(_of_gymnasium(env)))
    findings += [*symptoms.of_episodes(tally, env.max_episode_steps), *symptoms.of_rewards(tally)]
    speed = tally.steps / tally.seconds
    return CheckReport(
        name, findings, algorithms, tally.returns, tally.lengths, speed, spec.has_masks
    )


def _tally_of(env: Env, spec: EnvSpec) -> Tally:
    tally, start = Tally(spec.obs_space), time.monotonic()
    for moment in random_play(env, spec):
        tally.add(moment)
        is_enough = tally.steps >= _ENOUGH_STEPS and len(tally.returns) >= _ENOUGH_EPISODES
        is_slow = len(tally.returns) < _FEWEST_EPISODES and tally.steps < _ENOUGH_STEPS
        seconds = _MOST_SECONDS if is_slow else _SECONDS
        if is_enough or (tally.steps > 1 and time.monotonic() - start > seconds):
            break
    return tally


def _of_seeding(env: Env, spec: EnvSpec, length: int) -> Iterator[Finding]:
    def played(other_seed: int) -> list[Moment]:
        """`other_seed` decides each generator that the seed of a reset may miss."""
        seed_parts(env, other_seed)
        moments = itertools.islice(random_play(env, spec), length)
        return with_globals_seeded(other_seed, lambda: list(moments), env)

    first = played(1)
    if all(map(Moment.is_like, first, played(2))):
        return
    if all(map(Moment.is_like, first, played(1))):
        yield Finding(
            "The seed that reset is given does not decide the episode. Baconian also seeds "
            "the generators that it uses, so its own runs will repeat.",
            "Call super().reset(seed=seed), and draw only from self.np_random.",
        )
    else:
        yield Finding(
            "The seed does not decide the episode, so no run will repeat or resume exactly, and "
            "scores will vary by chance.",
            "In a simulation, let reset set the whole state and call super().reset(seed=seed), "
            "and draw only from self.np_random.",
        )


def _of_gymnasium(env: Env) -> Iterator[Finding]:
    """Its complaints are warnings, since training has taken what random play took."""
    try:
        if is_plain(env):
            check_env(env.wrapped_env, skip_render_check=True, skip_close_check=True)
    except Exception as error:
        yield Finding(f"Baconian can train on it, but gymnasium's own checker says: {error}")


def _failure(error: Exception, advice: str) -> Finding:
    if isinstance(error, BaconianError):
        return Finding(str(error), is_error=True)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Finding(
        f"The environment raised {error!r}, in {place.name} at {place.filename}:{place.lineno}.",
        advice,
        is_error=True,
    )
