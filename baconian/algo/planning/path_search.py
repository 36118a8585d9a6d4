"""A search through a model of the states.

H is the horizon, N the number of paths, and A an action's size.
"""

import math
from types import MappingProxyType
from typing import Any

import tensorflow as tf

from baconian.algo.dynamics.world import World, path_returns
from baconian.algo.maths.choices import by_entry, random_actions
from baconian.algo.planning.search import SampledSearch
from baconian.algo.policy import Policy, UniformRandomPolicy
from baconian.config.dict_config import DictConfig
from baconian.tf import draws
from baconian.tf.calls import Tensors
from baconian.tf.row_functions import needs_host


class PathSearch(SampledSearch):
    """Scores its paths in `world`.

    Unless `policy` is uniform or None, it proposes the first round's paths. Rewards are multiplied
    by the setting `sign`. In a task with masks, every path begins with an allowed action.
    """

    SETTINGS = MappingProxyType(
        dict.fromkeys(("gamma", "deviation", "smoothing", "temperature", "sign"), tf.float32)
        | {"iterations": tf.int32}
    )

    def __init__(self, world: World, config: DictConfig, policy: Policy | None = None) -> None:
        self.world = world
        self._policy = None if isinstance(policy, UniformRandomPolicy) else policy
        xla = config("xla") and not _needs_host(world, self._policy)
        shares = (config("kept_fraction"), config("noise_exponent"))
        super().__init__(world.env_spec.action_space, config, config("planner"), xla, *shares)
        members = world.model.members
        self._particles = math.ceil((config("particles") or 0) / members) * members
        paths = self._count * (self._particles or members)
        world.check_rollouts_fit(paths, self._horizon, "A search", "paths, horizon or particles")

    def _drawn(self, x: Tensors, plan: Any, index: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        proposal, policy = self._proposal, self._policy

        def act(step: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
            assert policy is not None
            actions = policy.propose(states, draws.shifted(key, step))
            actions = tf.ensure_shape(actions, [self._count, self.world.action_width])
            return tf.clip_by_value(actions, proposal.low, proposal.high)

        def by_policy() -> tf.Tensor:
            starts = tf.tile(x["state"][None], [self._count, 1])
            return self.world.roll_out(starts, self._horizon, act).actions

        if self._method == "shooting":
            return proposal.uniform(self._count, key) if policy is None else by_policy()
        if policy is None:
            return proposal.draw(plan, self._count, key)
        return tf.cond(index > 0, lambda: proposal.draw(plan, self._count, key), by_policy)

    def _permitted(self, x: Tensors, paths: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """`paths`, with each forbidden choice of the first step drawn again from those allowed."""
        if "allowed" not in x:
            return paths
        spec, allowed = self.world.env_spec, x["allowed"][None]
        flags = by_entry(tf.cast(allowed, tf.float32), spec.choices.sizes)
        chosen = tf.one_hot(tf.cast(paths[0] - self._proposal.low, tf.int32), flags.shape[2])
        others = random_actions(spec.action_space, paths.shape[1], allowed, key)
        first = tf.where(tf.reduce_sum(chosen * flags, axis=2) > 0, paths[0], others)
        return tf.concat([first[None], paths[1:]], axis=0)

    def _returns(self, x: Tensors, paths: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """[N]: means over the particles."""
        copies, world = self._particles or 1, self.world
        actions = tf.tile(paths, [1, copies, 1])
        starts = tf.tile(x["state"][None], [actions.shape[1], 1])
        imagined = world.roll_out(
            starts,
            self._horizon,
            lambda step, _: tf.gather(actions, step),
            key if self._particles else None,
        )
        rewards, ends = world.outcomes(imagined._replace(actions=actions))
        returns = path_returns(x["sign"] * rewards, ends, x["gamma"])
        return tf.reduce_mean(tf.reshape(returns, [copies, -1]), axis=0)


def _needs_host(world: World, policy: Policy | None) -> bool:
    return world.needs_host or (
        policy is not None
        and needs_host(lambda rows: policy.propose(rows, tf.constant([0, 0])), world.state_width)
    )
