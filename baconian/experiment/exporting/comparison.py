"""Running a written model on a rehearsal's observations, and refusing it unless it agrees."""

from collections.abc import Iterator

import numpy as np

from baconian.common.choices import MASK
from baconian.common.error import UsageError
from baconian.common.spaces import Box, Space
from baconian.experiment.exporting.acting import MEMORY, ActingGraph, Player
from baconian.experiment.exporting.rehearsal import Episodes, Rehearsal
from baconian.experiment.exporting.samples import Sample

_ROUNDING = 4 * np.finfo(np.float32).eps
_TIE = 0.1  # A margin below this share of the tolerance is one that rounding could overturn.


def check_agrees(play: Player, graph: ActingGraph, rehearsal: Rehearsal, tolerance: float) -> None:
    """A continuous action may be off by `tolerance`, as a share of half its range."""
    faults = [
        fault
        for episodes in rehearsal.batches
        for fault in _first_faults(play, graph, rehearsal, episodes, tolerance)
    ]
    if len(faults) > rehearsal.spared:
        count = sum(len(episodes.actions[0]) for episodes in rehearsal.batches)
        raise UsageError(
            f"The exported model disagrees with the agent in {len(faults)} of {count} samples, so "
            f"it was not kept. In one, {faults[0]}. Try another format. If the algorithm is your "
            "own, its act_in_graph must do what its predict does."
        )


def _first_faults(
    play: Player, graph: ActingGraph, rehearsal: Rehearsal, episodes: Episodes, tolerance: float
) -> list[str]:
    """A description for each of the episodes that goes wrong."""
    space, faults = rehearsal.action_space, dict[int, str]()
    outputs = _played(play, graph, rehearsal.obs_space, episodes)
    for step, (found, expected) in enumerate(zip(outputs, episodes.actions, strict=True)):
        is_tied = episodes.margins[step] < _TIE * tolerance
        parts = zip(graph.outputs, space.leaves, space.split_leaves(expected), strict=True)
        for name, leaf, wanted in parts:
            for row in np.flatnonzero(_differ(leaf, found[name], wanted, tolerance) & ~is_tied):
                fault = f"its {name} is {found[name][row]} where the agent's is {wanted[row]}"
                faults.setdefault(int(row), fault + f", at step {step + 1}" * (step > 0))
    return list(faults.values())


def _played(
    play: Player, graph: ActingGraph, space: Space, episodes: Episodes
) -> Iterator[dict[str, np.ndarray]]:
    memory = np.zeros((len(episodes.actions[0]), graph.memory_size), np.float32)
    for step in episodes.steps:
        inputs = _inputs(graph, space, step) | ({MEMORY: memory} if graph.memory_size else {})
        try:
            outputs = play(inputs)
        except Exception as error:  # Each runtime has errors of its own.
            raise UsageError(
                "The exported model fails on a sample that the agent takes, so it was not kept: "
                f"{str(error)[:300]}"
            ) from error
        memory = outputs.get(MEMORY, memory)
        yield outputs


def _inputs(graph: ActingGraph, space: Space, sample: Sample) -> dict[str, np.ndarray]:
    # A mask that is no part of the observation is the last input.
    arrays = dict(zip(graph.inputs, space.split_leaves(sample.observations), strict=False))
    if sample.masks is not None:
        arrays.setdefault(MASK, sample.masks)
    return {
        name: np.ascontiguousarray(arrays[name], tensor.dtype.as_numpy_dtype)
        for name, tensor in graph.inputs.items()
    }


def _differ(leaf: Space, found: np.ndarray, wanted: np.ndarray, tolerance: float) -> np.ndarray:
    """For each row. A choice must be the same, and NaN differs from everything."""
    found, wanted = (leaf.to_numbers(batch).astype(float) for batch in (found, wanted))
    allowance = np.zeros(())
    if isinstance(leaf, Box) and leaf.item_dtype.kind == "f":
        half_width, size = leaf.centre_and_half_width[1], np.abs(wanted)
        scale = np.where(leaf.is_bounded_at.ravel(), half_width, np.maximum(size, 1))
        allowance = tolerance * scale + _ROUNDING * size
    return ~(np.abs(found - wanted) <= allowance).all(axis=1)
