"""The rounds of random shooting, CEM and MPPI: a whole search as a function of tensors.

H is the horizon, N the number of paths, K of those kept between rounds, and A an action's size.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.planning.planner import Planner
from baconian.algo.planning.proposals import proposal_for
from baconian.common.spaces import Space
from baconian.config.dict_config import DictConfig
from baconian.tf import draws
from baconian.tf.calls import Tensors
from baconian.tf.loops import repeat

_WORST_ELITE_LOG_WEIGHT = -3.0  # under MPPI's own choice of temperature


class SampledSearch(Planner):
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
