"""Rollouts of a policy in a model, many at once, as samples to learn from."""

from collections.abc import Callable

import numpy as np

from baconian.algo.dynamics.world import World
from baconian.common.error import NonFiniteError
from baconian.common.sample_data import TransitionData
from baconian.common.seeding import KeyStream


def imagine(
    world: World,
    act: Callable[[np.ndarray], np.ndarray],
    starts: np.ndarray,
    length: int,
    seed: int,
) -> TransitionData:
    """Up to `length` steps from each of the packed `starts`, whose index is its `env_index_set`.

    The starts are shared among the model's members in equal blocks. A rollout stops where it
    ends, and is cut short before a step that diverges.
    """
    observations, actions = world.env_spec.obs_space, world.env_spec.action_space
    keys, rng = KeyStream(seed), np.random.default_rng(seed)
    steps, states = TransitionData(world.env_spec), starts
    is_running, never = np.ones(len(starts), bool), np.zeros(len(starts), bool)
    for _ in range(length):
        chosen = actions.as_batch(act(states))[0]
        rows = observations.to_numbers(states), actions.to_numbers(chosen)
        new_rows, rewards, ends = world.step(*rows, keys.next_key())
        new_states, done = observations.from_numbers(new_rows), ends > rng.random(len(starts))
        is_running &= np.isfinite(rewards)
        sets = {
            "state_set": states,
            "action_set": chosen,
            "new_state_set": new_states,
            "reward_set": rewards,
            "done_set": done,
            "truncated_set": never,
            "start_set": never,
            "env_index_set": np.arange(len(starts)),
        }
        steps.extend({name: values[is_running] for name, values in sets.items()})
        is_running &= ~done
        if not is_running.any():
            break
        # Stopped rows stay, so that each of the others keeps its member.
        states = new_states
        states[~is_running] = starts[~is_running]
    if not len(steps):
        raise NonFiniteError(
            "Every rollout diverges at once: the model or the reward is not finite."
        )
    steps.cut_ends()
    return steps
