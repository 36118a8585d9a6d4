"""Which rows of a table are steps, and which row follows each. R counts rows, and B steps."""

from typing import NamedTuple

import numpy as np


class Links(NamedTuple):
    """Rows are given by their places among the R."""

    steps: np.ndarray
    """[B], with one whole episode after another."""
    successors: np.ndarray
    """[B]: the next row of each step's episode, or its own if there is none."""
    terminated: np.ndarray
    """[B]"""
    is_last: np.ndarray
    """[B]"""
    only_successors: np.ndarray
    """The rows that are no steps, but follow one."""
    lone_rows: np.ndarray
    """The rows that are no steps, and follow none."""
    restarts: np.ndarray
    """The rows that take up the name of an episode that has ended."""


def link_rows(
    episodes: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    is_bare: np.ndarray,
    has_next_obs: np.ndarray,
) -> Links:
    """Each argument is [R]. A row `is_bare` if it has neither action nor reward.

    A bare row at an episode's end is its final state. The flag may stand in it, or in the step
    before it.
    """
    order = np.argsort(episodes, kind="stable")
    terminated, has_next_obs = terminated[order], has_next_obs[order]
    ended, is_bare = terminated | truncated[order], is_bare[order] & ~has_next_obs
    name_goes_on = np.diff(episodes[order], append=-1) == 0

    is_at_end = ended | _previous(ended) | ~name_goes_on
    is_final_state = is_bare & is_at_end & _previous(name_goes_on & ~is_bare)
    continues = name_goes_on & ~is_final_state & (~ended | _next(is_final_state))
    terminated = terminated | _next(terminated & is_final_state)
    is_step = (continues | terminated | has_next_obs) & ~is_final_state
    return Links(
        steps=order[is_step],
        successors=np.where(continues, _next(order), order)[is_step],
        terminated=terminated[is_step],
        is_last=~(continues & _next(is_step))[is_step],
        only_successors=order[~is_step & _previous(continues)],
        lone_rows=order[~is_step & ~_previous(continues)],
        restarts=order[_previous(name_goes_on & ~continues)],
    )


def _previous(rows: np.ndarray) -> np.ndarray:
    return np.insert(rows[:-1], 0, 0)


def _next(rows: np.ndarray) -> np.ndarray:
    return np.insert(rows[1:], len(rows) - 1, 0)
