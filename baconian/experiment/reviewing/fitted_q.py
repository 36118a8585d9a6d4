"""Fitted Q evaluation (Le et al., 2019). N is the number of steps, and B of those in a batch."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.networks.descent import Descent
from baconian.common.recorded.subsets import places_in_episodes
from baconian.common.sample_data import TransitionData
from baconian.tf import draws
from baconian.tf.calls import CompiledCall, Tensors, placeholders
from baconian.tf.loops import repeat
from baconian.tf.mlp import MLP, make_mlp_config
from baconian.tf.optimizers import Adam
from baconian.tf.workspace import Workspace

_HIDDEN_SIZES, _BATCH_SIZE, _FIRST_RATE, _TAU = (128, 128), 128, 2e-3, 0.05


class Features(NamedTuple):
    """Flat rows of a size near 1 for each step. The last two hold the policy's actions."""

    states: np.ndarray
    new_states: np.ndarray
    actions: np.ndarray
    choices: np.ndarray
    new_choices: np.ndarray


def estimated_values(
    steps: TransitionData, features: Features, gamma: float, updates: int, seed: int
) -> tuple[float, float]:
    """The mean discounted return from the episodes' starts: the policy's, and the data's own.

    Both run on past the end of an episode that was cut short. So beside Q(s, a) for the policy,
    a second network fits V(s) for the data, which stands for what such an episode did not show.
    """
    states, new_states, actions, choices, new_choices = features

    def paired(seen: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """[N, 2, width]: the inputs of Q and of V."""
        return np.stack([np.hstack([seen, x]) for x in (taken, 0 * taken)], 1, dtype=np.float32)

    rewards, discounts = steps.reward_set, gamma * ~steps.terminated_set
    is_first, is_last = steps.start_set, steps.done_set
    centre, spread = _usual_value(rewards, discounts)
    reach = np.array([min(rewards.min(), 0), max(rewards.max(), 0)]) / (1 - gamma)
    following = paired(new_states, new_choices)
    arrays = {
        "inputs": paired(states, actions),
        "following": following,
        "rewards": (rewards + (discounts - 1) * centre) / spread,
        "discounts": discounts,
        "reach": (reach - centre) / spread,
        "asked": np.concatenate([paired(states[is_first], choices[is_first]), following[is_last]]),
    }
    at_starts, after_ends = np.split(centre + spread * _fitted(arrays, updates, seed), 2)
    unseen = np.zeros(len(steps))
    unseen[is_last] = after_ends[:, 1]
    earned = gamma ** places_in_episodes(steps.start_set) * (rewards + discounts * unseen)
    return float(at_starts[:, 0].mean()), float(earned.sum() / is_first.sum())


def _usual_value(rewards: np.ndarray, discounts: np.ndarray) -> tuple[float, float]:
    """The best constant value, and the deviation of a return if its steps were independent."""
    horizon = 1 / (1 - discounts.mean())
    centre = horizon * rewards.mean()
    spread = np.sqrt(horizon) * np.std(rewards + discounts * centre)
    return centre, max(spread, 1e-6 * abs(centre)) or 1.0


def _fitted(arrays: dict[str, np.ndarray], updates: int, seed: int) -> np.ndarray:
    """The two networks' values of the rows `asked`, after that many updates."""
    count, _, width = arrays["inputs"].shape
    layers = make_mlp_config(_HIDDEN_SIZES, 1, "relu", output_gain=0.01)
    with Workspace(seed, device="cpu") as workspace:
        network, target = (MLP(name, width, layers, members=2) for name in ("fitted", "target"))
        adam = Adam("adam", network.variables, join_small=True)

        def values(of: MLP, rows: tf.Tensor) -> tf.Tensor:
            return tf.transpose(of(tf.transpose(rows, [1, 0, 2]))[:, :, 0])

        def job(x: Tensors) -> Tensors:
            def update(index: tf.Tensor, _: tuple[()]) -> tuple[()]:
                rows = draws.integers([_BATCH_SIZE], tf.stack([seed % 2**31, index]), count)
                batch = {name: tf.gather(x[name], rows) for name in list(arrays)[:4]}
                later = tf.clip_by_value(
                    values(target, batch["following"]), *tf.unstack(x["reach"])
                )
                targets = batch["rewards"][:, None] + batch["discounts"][:, None] * later
                rate = _FIRST_RATE * (1 - tf.cast(index, tf.float32) / updates)
                Descent(adam, lambda: rate)(
                    lambda: tf.reduce_mean(tf.square(values(network, batch["inputs"]) - targets))
                )
                for own, other in zip(target.variables, network.variables, strict=True):
                    own.assign_add(_TAU * (other - own))
                return ()

            repeat(tf.constant(updates), update, ())
            return {
                "values": tf.clip_by_value(values(network, x["asked"]), *tf.unstack(x["reach"]))
            }

        inputs = placeholders({name: (tf.float32, x.shape) for name, x in arrays.items()})
        call = CompiledCall(job, inputs)
        variables = [*network.variables, *target.variables, *adam.variables]
        workspace.session.run([variable.initializer for variable in variables])
        return call(arrays)["values"].astype(float)
