"""Stopping a flow only where resuming can pick it up exactly."""

import warnings
from collections.abc import Callable

from baconian.experiment.agent import Agent, listening
from baconian.experiment.flow import Flow


def launch_until(
    flow: Flow, agent: Agent, last_step: float, should_stop: Callable[[], bool]
) -> None:
    """Runs `flow` to its end, to exactly `last_step`, or to soon after `should_stop` says so."""
    if not flow.shows_its_passes:
        warnings.warn(
            "A flow with its own _launch and _is_ended is logged and saved only as it ends, "
            "and does not resume exactly. Implement _pass in place of _launch.",
            stacklevel=1,
        )
    moves_before_pass = agent.moves

    def note_pass() -> None:
        nonlocal moves_before_pass
        moves_before_pass = agent.moves

    def should_pause() -> bool:
        """Resuming begins the pass again, so one that has done something is finished first."""
        if agent.step_count >= last_step:
            return True
        if not should_stop():
            return False
        is_fresh = flow.may_begin_a_pass_again and agent.moves == moves_before_pass
        return is_fresh or flow.pauses_anywhere or not flow.shows_its_passes

    flow.should_stop = should_stop
    try:
        with listening(flow.pass_listeners, note_pass), agent.pausing(should_pause):
            flow.launch()
    finally:
        flow.should_stop = bool
