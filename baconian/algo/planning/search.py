"""Random shooting, CEM and MPPI, in states or in latents: a whole search as a function of tensors.

H is the horizon, N the number of paths, K of those kept between rounds, and A an action's size.
"""

import math
from types import MappingProxyType
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.world import World, path_returns
from baconian.algo.maths.choices import by_entry, random_actions
from baconian.algo.planning.planner import Planner
from baconian.algo.planning.proposals import proposal_for
from baconian.algo.policy import Policy, UniformRandomPolicy
from baconian.common.error import InappropriateParameterSetting
from baconian.common.spaces import Box, Space
from baconian.config.dict_config import DictConfig
from baconian.tf import draws
from baconian.tf.calls import Tensors
from baconian.tf.loops import repeat
from baconian.tf.row_functions import needs_host

_WORST_ELITE_LOG_WEIGHT = -3.0  # under MPPI's own choice of temperature


class _SampledSearch(Planner):
    """Each round draws paths, scores them, and refits the plan to the good ones.

    The `method` is "shooting", "cem", "mppi", or "elite-mppi", which weights only the elites and
    narrows the plan as CEM does.
    """

    def __init__(
        self,
        space: Space,
        config: DictConfig,
        method: str,
        xla: bool,
        kept_fraction: float = 0.0,
        noise_exponent: float = 0.0,
    ) -> None:
        super().__init__(config("horizon"), space.number_count, xla)
        self._method, self._count = method, config("paths")
        self._proposal = proposal_for(space, self._horizon, noise_exponent)
        self._elites = max(round(config("elite_fraction") * self._count), 1)
        self._kept = max(round(kept_fraction * self._elites), 1)
        self._middle = np.stack([(self._proposal.low + self._proposal.high) / 2] * self._horizon)

    def _search(self, x: Tensors) -> Tensors:
        return self._refined(x)[0]

    def _refined(self, x: Tensors) -> tuple[Tensors, Any]:
        """What the search has found, and its last plan."""
        proposal, rounds = self._proposal, x["iterations"]
        guess = tf.where(x["has_guess"], x["guess"], self._middle)

        def keys_of(index: tf.Tensor) -> list[tf.Tensor]:
            """For drawing and for scoring, each with room for a key at every step."""
            return [draws.shifted(x["key"], (2 * index + use) * self._horizon) for use in (0, 1)]

        def improve(index: tf.Tensor, last: tuple[Any, ...]) -> tuple[Any, ...]:
            plan, kept, _ = last
            drawing_key, scoring_key = keys_of(index)
            paths = self._drawn(x, plan, index, drawing_key)
            is_kept = (index > 0) | (x["has_guess"] & (np.arange(self._kept) == 0))
            first = tf.where(is_kept[:, None], kept, paths[:, : self._kept])
            paths = tf.concat([first, paths[:, self._kept :]], axis=1)
            paths = self._permitted(x, paths, drawing_key)
            returns = self._scores(x, paths, scoring_key)
            best = tf.math.top_k(
                returns, self._kept if self._method == "shooting" else self._elites
            )
            if self._method != "shooting":
                plan = self._refitted(x, plan, paths, returns, best.values)
            return plan, tf.gather(paths, best.indices[: self._kept], axis=1), best.values[0]

        plan = proposal.first_plan(guess, x["deviation"])
        start = (plan, tf.stack([guess] * self._kept, axis=1), tf.constant(0.0))
        _, (plan, kept, best_return) = repeat(rounds, improve, start)
        if self._method == "shooting":
            return {"path": kept[:, 0], "return": best_return}, plan
        # The mean of good paths is smoother than any of them, but it may be bad, or even diverge.
        rivals = tf.stack([proposal.likeliest(plan), kept[:, 0]], axis=1)
        drawing_key, scoring_key = keys_of(rounds)
        rivals = self._permitted(x, rivals, drawing_key)
        returns = self._scores(x, rivals, scoring_key)
        path = tf.where(returns[1] > returns[0], rivals[:, 1], rivals[:, 0])
        return {"path": path, "return": tf.reduce_max(returns)}, plan

    def _drawn(self, x: Tensors, plan: Any, index: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """The paths [H, N, A] of the round `index`. Those that are kept replace the first."""
        raise NotImplementedError

    def _permitted(self, x: Tensors, paths: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        return paths

    def _returns(self, x: Tensors, paths: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _scores(self, x: Tensors, paths: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """[N]: the returns, and -inf where a path has diverged."""
        returns = self._returns(x, paths, key)
        return tf.where(tf.math.is_finite(returns), returns, -math.inf)

    def _refitted(
        self, x: Tensors, plan: Any, paths: tf.Tensor, returns: tf.Tensor, elites: tf.Tensor
    ) -> Any:
        if self._method == "cem":
            weights = tf.cast(returns >= elites[-1], tf.float32)
        else:
            spread = elites[0] - tf.reduce_min(tf.where(elites > -math.inf, elites, elites[0]))
            own_choice = tf.maximum(spread / -_WORST_ELITE_LOG_WEIGHT, 1e-30)
            temperature = tf.where(x["temperature"] > 0, x["temperature"], own_choice)
            weights = tf.exp((returns - elites[0]) / temperature)
        if self._method == "elite-mppi":
            weights = tf.where(returns >= elites[-1], weights, 0.0)
        weights = tf.where(returns > -math.inf, weights, 0.0)
        total = tf.reduce_sum(weights)
        paths = tf.where(weights[:, None] > 0, paths, self._proposal.low)  # A policy may give NaN.
        new = self._proposal.fitted(plan, paths, weights / total, narrows=self._method != "mppi")

        def blend(old: tf.Tensor, new: tf.Tensor) -> tf.Tensor:
            return tf.where(total > 0, new + x["smoothing"] * (old - new), old)

        return tf.nest.map_structure(blend, plan, new)


class PathSearch(_SampledSearch):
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


class LatentModel(Protocol):
    """Functions of N latents [N, L], and of actions [N, A]."""

    def next_latents(self, latents: tf.Tensor, actions: tf.Tensor) -> tf.Tensor: ...

    def outcomes(self, latents: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[N] each: the reward, and the chance that the step ends its episode."""

    def propose(self, latents: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """Actions that a policy draws."""

    def final_values(self, latents: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """[N]: the return from there on."""


class LatentSearch(_SampledSearch):
    """The MPPI of Hansen et al. (2024): short paths in `model`, each of which ends in a value.

    The policy's own paths join every round. The first action gets noise, of the last plan's
    deviation times the setting `action_noise`.
    """

    SETTINGS = MappingProxyType(
        dict.fromkeys(("gamma", "deviation", "min_deviation", "temperature"), tf.float32)
        | {"action_noise": tf.float32, "iterations": tf.int32}
    )

    def __init__(self, model: LatentModel, space: Box, config: DictConfig) -> None:
        super().__init__(space, config, "elite-mppi", config("xla"))
        self._model, self._proposed = model, config("policy_paths")
        self._half_width = space.centre_and_half_width[1]
        if self._proposed >= self._count:
            raise InappropriateParameterSetting("policy_paths must be below paths.")

    def greedy_keys(self, states: tf.Tensor) -> tf.Tensor:
        """All alike, since the last bits of a latent depend on the batch that it was encoded in."""
        return tf.zeros([tf.shape(states)[0], 2], tf.int32)

    def _search(self, x: Tensors) -> Tensors:
        # The rounds shift the key upwards.
        noise_key, policy_key = draws.shifted(x["key"], -1), draws.shifted(x["key"], -2)
        x = {**x, "smoothing": tf.constant(0.0), "proposed": self._policy_paths(x, policy_key)}
        found, (_, deviation) = self._refined(x)
        noise = x["action_noise"] * deviation[:1] * draws.normal(deviation[:1].shape, noise_key)
        path = found["path"] + tf.pad(noise, [[0, self._horizon - 1], [0, 0]])
        return {**found, "path": tf.clip_by_value(path, self._proposal.low, self._proposal.high)}

    def _policy_paths(self, x: Tensors, key: tf.Tensor) -> tf.Tensor:
        latents = tf.tile(x["state"][None], [self._proposed, 1])
        steps = [self._model.propose(latents, key)]
        for step in range(1, self._horizon):
            latents = self._model.next_latents(latents, steps[-1])
            steps.append(self._model.propose(latents, draws.shifted(key, -step)))
        return tf.stack(steps)

    def _drawn(self, x: Tensors, plan: Any, index: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        drawn = self._proposal.draw(plan, self._count - self._proposed, key)
        return tf.concat([drawn, x["proposed"]], axis=1)

    def _returns(self, x: Tensors, paths: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        model, latents = self._model, [tf.tile(x["state"][None], [paths.shape[1], 1])]
        for actions in tf.unstack(paths):
            latents.append(model.next_latents(latents[-1], actions))
        outcomes = model.outcomes(
            tf.concat(latents[:-1], 0), tf.reshape(paths, [-1, paths.shape[2]])
        )
        rewards, ends = (tf.reshape(each, paths.shape[:2]) for each in outcomes)
        # The value counts as the reward of one more step.
        rewards = tf.concat([rewards, model.final_values(latents[-1], key)[None]], axis=0)
        return path_returns(rewards, tf.pad(ends, [[0, 1], [0, 0]]), x["gamma"])

    def _refitted(
        self, x: Tensors, plan: Any, paths: tf.Tensor, returns: tf.Tensor, elites: tf.Tensor
    ) -> Any:
        mean, deviation = super()._refitted(x, plan, paths, returns, elites)
        return mean, tf.maximum(deviation, x["min_deviation"] * self._half_width)


def _needs_host(world: World, policy: Policy | None) -> bool:
    return world.needs_host or (
        policy is not None
        and needs_host(lambda rows: policy.propose(rows, tf.constant([0, 0])), world.state_width)
    )
