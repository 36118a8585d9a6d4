"""What policies that draw from a network's distribution share.

B is the number of rows and O the flat observation size. In the graph an action is a row of K
float32 numbers, which `encode_actions` and `decode_actions` convert.
"""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from baconian.algo.maths import choices
from baconian.algo.networks.mlp_owner import MLPOwner, rows_placeholder
from baconian.algo.policy.policy import StochasticPolicy
from baconian.common.checks import check_finite_output
from baconian.common.seeding import KeyStream
from baconian.common.state import Parts
from baconian.tf.calls import GraphCall, extending
from baconian.tf.workspace import Session, current_workspace

Distribution: TypeAlias = tfp.distributions.Distribution


class StochasticMLPPolicy(StochasticPolicy, MLPOwner):
    """A subclass builds its network, calls `build_calls`, and implements `distribution_from`."""

    @property
    def action_width(self) -> int:
        return self.action_space.number_count

    def outputs(self, states: tf.Tensor, allowed: tf.Tensor | None = None) -> tf.Tensor:
        """The network's, in which the options that are not `allowed` have become impossible."""
        return self.network(states)

    def distribution(self, states: tf.Tensor, allowed: tf.Tensor | None = None) -> Distribution:
        """For states [B, O], a distribution with batch shape [B] and event shape [K]."""
        return self.distribution_from(self.outputs(states, allowed))

    def log_likelihood(self, distribution: Distribution, actions: tf.Tensor) -> tf.Tensor:
        """[B]: the log-probability that the environment receives `actions` [B, K]."""
        return distribution.log_prob(actions)

    def surprise(
        self, states: tf.Tensor, actions: tf.Tensor, allowed: tf.Tensor | None
    ) -> tf.Tensor:
        """[B]: minus the log-likelihood of `actions`, given as replay stores them."""
        return -self.log_likelihood(self.distribution(states, allowed), actions - self._firsts)

    def overshoot(self, distribution: Distribution) -> tf.Tensor | float:
        """[B]: half the squared distance of a Gaussian's mean from its bounds."""
        return 0.0

    def set_log_variance(self, log_variance: float) -> None:
        """For a policy whose deviation is the same in every state."""

    def choose(self, states: tf.Tensor, key: tf.Tensor | None) -> tf.Tensor:
        """[B, K]: drawn with `key`, or the likeliest. Finite only if the network's outputs are."""
        return self.chosen_from(self.network(states), key)

    def chosen_from(self, outputs: tf.Tensor, key: tf.Tensor | None) -> tf.Tensor:
        distribution = self.distribution_from(outputs)
        actions = distribution.mode() if key is None else distribution.sample(seed=key)
        return choices.spoilt_by(outputs, actions)

    def propose(
        self, states: tf.Tensor, key: tf.Tensor | None, allowed: tf.Tensor | None = None
    ) -> tf.Tensor:
        if allowed is None:
            rows = self.choose(states, key)
        else:
            rows = self.chosen_from(self.outputs(states, allowed), key)
        return rows + self._firsts if self._firsts.any() else rows

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        """In the graph, a choice counts from 0."""
        return (self.action_space.to_numbers(actions) - self._firsts).astype(np.float32)

    def decode_actions(self, rows: np.ndarray) -> np.ndarray:
        return self.action_space.clip_rows(rows + self._firsts)

    @functools.cached_property
    def _firsts(self) -> np.ndarray:
        firsts, own = np.zeros(self.action_width, np.float32), self.env_spec.choices
        firsts[own.columns] = own.firsts
        return firsts

    def act(
        self, states: np.ndarray, key: np.ndarray | None, sess: Session | None = None
    ) -> np.ndarray:
        """Actions for flat states [B, O]: drawn with `key`, or the likeliest if it is None."""
        sess = self.viewpoint.session(sess)
        return self._act(self.viewpoint.inputs(states, sess), key, sess)

    def forward(self, obs: Any, sess: Session | None = None) -> np.ndarray:
        """A batch of sampled actions inside the space, for one observation or many."""
        return self.act(self.flat_states(obs), self._keys.next_key(), sess)

    def action_probabilities(self, obs: Any, masks: np.ndarray | None = None) -> np.ndarray:
        """[B, M]: that of each option of each discrete entry, for one observation or many."""

        def build() -> GraphCall:
            allowed = tf.compat.v1.placeholder(tf.bool, [None, self.env_spec.choices.width])
            shares = self.probabilities(self.outputs(self.state_input, allowed))
            return GraphCall([self.state_input, allowed], [shares])

        sess = self.viewpoint.session(None)
        inputs = self.viewpoint.inputs(self.flat_states(obs), sess)
        masks = self.env_spec.choices.masks_of(masks, len(inputs))
        return self._built("probabilities", build)(inputs, masks, sess=sess)[0]

    def answers(self) -> dict[str, Any]:
        """Its part of an algorithm's `answers`."""
        has_choices = self.env_spec.choices.width > 0
        return {"action_probabilities": self.action_probabilities} if has_choices else {}

    def probabilities(self, outputs: tf.Tensor) -> tf.Tensor:
        raise self.unsupported("discrete")

    def compute_dist_info(
        self,
        name: str,
        sess: Session | None = None,
        feed_dict: Mapping[Any, Any] | None = None,
        value: Any = None,
        other: "StochasticMLPPolicy | None" = None,
    ) -> np.ndarray:
        """Evaluates "log_prob" or "prob" of the actions `value`, "entropy", or "kl" to `other`.

        `feed_dict` gives each policy's `state_input` the observations, as `forward` takes them.
        """
        feeds, actions = dict(feed_dict or {}), None
        if name in ("log_prob", "prob"):
            if value is None:
                raise ValueError(f"{name} needs the actions, as value.")
            actions = self.action_space.as_batch(value)[0]
            feeds[self.action_input] = self.encode_actions(actions)
        elif name == "kl" and other is None:
            raise ValueError("kl needs the other policy, as other.")
        own_feeds = feeds if other is None else self._feeds_beside(other, feeds)
        if name != "kl" or other is None:
            return self._run(self._statistic(name), own_feeds, sess, actions)
        # The other's distribution comes over as arrays, since it may live in another graph.
        stand_ins, kl = self._kl_with_stand_ins(other)
        is_near = other.state_input.graph is self.state_input.graph
        their_feeds = other._feeds_beside(self, feeds)
        theirs = other._run(
            _tensors_of(other.own_distribution), their_feeds, sess if is_near else None
        )
        return self._run(kl, own_feeds | dict(zip(stand_ins, theirs, strict=True)), sess)

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "keys": self._keys}

    def distribution_from(self, outputs: tf.Tensor) -> Distribution:
        raise NotImplementedError

    def likeliest(self, inputs: np.ndarray, sess: Session | None) -> np.ndarray:
        return self._act(inputs, None, sess)

    def _act(self, inputs: np.ndarray, key: np.ndarray | None, sess: Session | None) -> np.ndarray:
        if key is None:
            (rows,) = self._greedy(inputs, sess=sess)
        else:
            (rows,) = self._sample(inputs, key, sess=sess)
        check_finite_output(rows, self.name)
        return self.decode_actions(rows)

    def build_calls(self) -> None:
        self._keys = KeyStream(current_workspace().scope.seed_for("acting", self.name))
        self._statistics: dict[Hashable, Any] = {}
        self.state_input = rows_placeholder(self.env_spec.flat_obs_dim, "state")
        self.action_input = rows_placeholder(self.action_width, "action")
        # The default serves only those who run `action_output` in a session themselves.
        any_key = tf.random.uniform([2], maxval=2**31 - 1, dtype=tf.int32)
        key = tf.compat.v1.placeholder_with_default(any_key, [2], "key")
        self.own_distribution = self.distribution(self.state_input)
        self.action_output = self.choose(self.state_input, key)
        self._sample = GraphCall([self.state_input, key], [self.action_output])
        self._greedy = GraphCall([self.state_input], [self.choose(self.state_input, None)])

    def _feeds_beside(self, other: "StochasticMLPPolicy", feeds: dict[Any, Any]) -> dict[Any, Any]:
        """Without the other's observations, which fit its placeholder only once it encodes them."""
        return {
            x: v for x, v in feeds.items() if x is self.state_input or x is not other.state_input
        }

    def _run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any],
        sess: Session | None,
        actions: np.ndarray | None = None,
    ) -> Any:
        graph, view = self.state_input.graph, self.viewpoint
        sess = view.session(sess) or self.parameters.workspace.session
        feeds = {x: value for x, value in feed_dict.items() if getattr(x, "graph", graph) is graph}
        if view.scaling is not None and self.state_input in feeds:
            feeds[self.state_input] = view.inputs(
                self.flat_states(feeds[self.state_input]), sess, actions
            )
        return sess.run(fetches, feeds)

    def log_densities(self) -> tf.Tensor:
        return self.own_distribution.log_prob(self.action_input)

    def entropies(self) -> tf.Tensor:
        return self.own_distribution.entropy()

    def divergences(self, other: Distribution) -> tf.Tensor:
        return self.own_distribution.kl_divergence(other)

    def _statistic(self, name: str) -> tf.Tensor:
        builders = {
            "log_prob": self.log_densities,
            "prob": lambda: tf.exp(self.log_densities()),
            "entropy": lambda: tf.reduce_mean(self.entropies()),
        }
        if name not in builders:
            raise ValueError(f"name must be one of {', '.join(builders)}, kl; got {name!r}.")
        return self._built(name, builders[name])

    def _kl_with_stand_ins(self, other: "StochasticMLPPolicy") -> tuple[list[tf.Tensor], tf.Tensor]:
        """Placeholders for the tensors of the other's distribution, and the mean KL to those."""

        def build() -> tuple[list[tf.Tensor], tf.Tensor]:
            theirs = other.own_distribution
            stand_ins = [tf.compat.v1.placeholder(x.dtype, x.shape) for x in _tensors_of(theirs)]
            twin = tf.nest.pack_sequence_as(theirs, stand_ins, expand_composites=True)
            return stand_ins, tf.reduce_mean(self.divergences(twin))

        return self._built(("kl", other), build)

    def _built(self, key: Hashable, build: Callable[[], Any]) -> Any:
        if key not in self._statistics:
            with extending(self.parameters.workspace):
                self._statistics[key] = build()
        return self._statistics[key]


def _tensors_of(distribution: Distribution) -> list[tf.Tensor]:
    return tf.nest.flatten(distribution, expand_composites=True)
