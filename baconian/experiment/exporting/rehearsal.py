"""What the agent itself does on sample observations, for its exported model to match.

T is the number of steps, and B of the episodes that are played side by side.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from baconian.algo.algo import Algo
from baconian.algo.dqn import DQN
from baconian.common.error import NonFiniteError, UsageError
from baconian.common.spaces import Space
from baconian.experiment.exporting.action_wrappers import ActionMap
from baconian.experiment.exporting.agent_parts import actor_of, is_planner
from baconian.experiment.exporting.samples import Sample, draw_sample

_DRAWS = 8  # A planner's equations may be undefined in a part of the space.


class Episodes(NamedTuple):
    """T `steps` of B episodes."""

    steps: list[Sample]
    actions: list[np.ndarray]
    """For each step, the packed actions that reach the environment."""
    margins: np.ndarray
    """[T, B]: the lead of a discrete choice over the next best, as a share of their scores."""


class Rehearsal(NamedTuple):
    batches: list[Episodes]
    obs_space: Space
    action_space: Space
    """That of the environment inside the wrappers."""
    spared: int
    """How many episodes may differ where no margin explains it."""


def rehearse(algo: Algo, wrappers: Sequence[ActionMap]) -> Rehearsal:
    spec, rng, plans = algo.env_spec, np.random.default_rng(0), is_planner(algo)
    sizes, length = ((1, 1, 2), 2) if plans else ((1, 63), 4 if algo.memory_size else 1)
    with algo.looking():
        batches = [_finite_episodes(algo, wrappers, size, length, rng) for size in sizes]
    # Rounding can tip a search, or a whole number whose scores the algorithm does not show.
    is_whole = any(leaf.item_dtype.kind != "f" for leaf in spec.action_space.leaves)
    may_tip = plans or (is_whole and np.isnan(batches[0].margins).all())
    space = wrappers[-1].space if wrappers else spec.action_space
    return Rehearsal(batches, spec.obs_space, space, spared=int(may_tip))


def _finite_episodes(
    algo: Algo, wrappers: Sequence[ActionMap], count: int, length: int, rng: np.random.Generator
) -> Episodes:
    for _ in range(_DRAWS):
        steps = [draw_sample(algo, count, rng) for _ in range(length)]
        algo.reset()
        try:
            actions = [_actions(algo, wrappers, step) for step in steps]
        except NonFiniteError as error:
            failure = error
        else:
            margins = [_margins(algo, _episode(steps, row)) for row in range(count)]
            return Episodes(steps, actions, np.transpose(margins))
    raise UsageError(
        f"The agent itself fails on sample observations, so no model can be checked. {failure}"
    ) from failure


def _actions(algo: Algo, wrappers: Sequence[ActionMap], step: Sample) -> np.ndarray:
    space = algo.env_spec.action_space
    actions = algo.predict_packed(step.observations, step.masks)
    for wrapper in wrappers:
        passed_on = np.array([np.ravel(wrapper.original(space.unpack(x))) for x in actions])
        space = wrapper.space
        actions = space.clip_rows(passed_on)
    return actions


def _episode(steps: Sequence[Sample], row: int) -> Sample:
    """Its steps as the rows of a batch, which is how `answers` takes them."""
    masks = [step.masks[row] for step in steps if step.masks is not None]
    observations = np.stack([step.observations[row] for step in steps])
    return Sample(observations, np.stack(masks) if masks else None)


def _margins(algo: Algo, episode: Sample) -> np.ndarray:
    """[T]: the least over the action's entries, or NaN if the algorithm shows no scores."""
    actor, answers = actor_of(algo), algo.answers()
    if isinstance(actor, DQN):
        values = answers["q_values"](episode.observations, None)
        allowed = True if episode.masks is None else actor.actions.allowed_on_host(episode.masks)
        entries = [np.where(allowed, values, -np.inf)]
    elif "action_probabilities" in answers:
        shares = answers["action_probabilities"](*episode)
        entries = np.split(shares, algo.env_spec.choices.offsets[1:], axis=1)
    else:
        return np.full(len(episode.observations), np.nan)
    return np.min([_lead_of_the_best(scores) for scores in entries], axis=0)


def _lead_of_the_best(scores: np.ndarray) -> np.ndarray:
    """It is infinite where there is only one option."""
    ranked = np.sort(np.pad(scores, [(0, 0), (1, 0)], constant_values=-np.inf), axis=1)
    size = np.max(np.abs(ranked), axis=1, where=np.isfinite(ranked), initial=1e-30)
    return (ranked[:, -1] - ranked[:, -2]) / size
