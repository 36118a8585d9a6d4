"""TD-MPC2. A batch holds B slices of H steps, as H * B rows in the order of time.

R is any number of rows, L the size of a latent, and N the number of atoms.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.encoders.encoder import feature_spec
from baconian.algo.learners.acting import Sight
from baconian.algo.learners.default_networks import unit_actions
from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.algo.learners.replay_update import Logs
from baconian.algo.maths import heads, losses, returns
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment, Slices
from baconian.algo.networks.plain import PlainNetwork
from baconian.algo.planning.latent_search import LatentSearch
from baconian.algo.planning.planner import plan_size
from baconian.algo.policy import SquashedNormalMLPPolicy
from baconian.common.checks import check_an_action_each
from baconian.common.error import InappropriateParameterSetting
from baconian.common.memory import check_room
from baconian.common.spaces import Box
from baconian.tf import draws
from baconian.tf.calls import GraphCall, Tensors
from baconian.tf.mlp import Dropout, MLPConfig, make_mlp_config

_GROUP = 8  # units of a latent that share a softmax
_SCALE_RATE = 0.01
_POLICY_OUTPUT_GAIN = 0.01


class Targets(NamedTuple):
    """The `latents` [H * B, L] of the next states, and the critics' `values` [H * B]."""

    latents: tf.Tensor
    values: tf.Tensor


class TDMPC2(ReplayAlgo):
    """TD-MPC2 (Hansen et al., 2024): plans a few steps in a latent model, and then trusts Q."""

    template = "tdmpc2"
    remembers_warm_up = acts_in_loops = False

    def build(self) -> None:
        learner, config, space = self.learner, self.config, self.env_spec.action_space
        assert isinstance(space, Box)
        if config("latent_size") % _GROUP:
            raise InappropriateParameterSetting(f"latent_size must be a multiple of {_GROUP}.")
        limit = config("value_limit")
        self.atoms = np.linspace(-limit, limit, config("atoms"), dtype=np.float32)
        self._build_networks()
        model = [self.embedding, self.dynamics, self.reward, self.termination, self.critics]
        self.descend_model = learner.add_descent("model", [self.encode, *model], "model_lr")
        self.descend_actor = learner.add_descent("actor", [self.actor], "actor_lr")
        self.value_scale = learner.add_variable("value_scale", np.ones((), np.float32))
        learner.source_kind = Slices
        learner.in_place_of_null["temperature"] = 0.0  # The search then chooses its own.
        rows = config("paths") * config("horizon")
        check_room(rows * learner.networks.bytes_per_row, "A search", "paths or horizon")
        self.planner = LatentSearch(self, space, config)

    # The world model.

    def latents(self, states: tf.Tensor) -> tf.Tensor:
        """[R, L]: z = h(s)."""
        return simplicial(self.embedding(self.encode(states)))

    def next_latents(self, latents: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """[R, L]: z' = f(z, a)."""
        return simplicial(self.dynamics(latents, actions))

    def two_values(
        self, critics: PlainNetwork, latents: tf.Tensor, actions: tf.Tensor, key: tf.Tensor
    ) -> tf.Tensor:
        """[2, R]: Q(z, a) of two of the `critics`, which `key` draws."""
        count = self.config("critics")
        pair = tf.math.top_k(draws.uniform([count], key), 2).indices if count > 2 else None
        return heads.from_two_hot(critics(latents, actions, members=pair), self.atoms)

    # Acting. The planner calls `next_latents` and the three methods after `act`.

    @property
    def memory_size(self) -> int:
        return plan_size(self.config("horizon"), self.env_spec.flat_action_dim)

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        settings: dict[str, Any] = {name: self.settings[name] for name in self.planner.SETTINGS}
        settings |= {"action_noise": 0.0} if key is None else {}
        return self.planner.act(self.latents(sight.states), None, sight.memory, key, settings)

    def outcomes(self, latents: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[R] each: the reward, and 1 where the episode is likelier to end than not."""
        rewards = heads.from_two_hot(self.reward(latents, actions), self.atoms)
        return rewards, tf.cast(self.termination(latents, actions)[:, 0] > 0, tf.float32)

    def propose(self, latents: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        return self.actor.choose(latents, key)

    def final_values(self, latents: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """[R]: the mean of two critics, at the policy's likeliest action."""
        actions = self.actor.choose(latents, None)
        return tf.reduce_mean(self.two_values(self.critics, latents, actions, key), axis=0)

    # Learning.

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        targets = self.targets(batch, moment)
        steps = np.arange(self.config("horizon"), dtype="f").repeat(self.config("batch_size"))
        batch = batch._replace(weights=batch.weights * self.settings["step_decay"] ** steps)
        _, terms, latents, values = self.descend_model(
            lambda: self.model_loss(batch, targets, moment)
        )
        actor_loss, entropy = self.descend_actor(
            lambda: self.actor_loss(latents, batch.weights, moment)
        )
        logs = {**terms, "average_actor_loss": actor_loss, "entropy": entropy}
        logs["mean_q"] = losses.normalised_mean(values, batch.weights)
        return logs, tf.abs(values - targets.values)

    def targets(self, batch: Batch, moment: Moment) -> Targets:
        """z' = h(s'), and r + gamma min Q'(z', a') with a' drawn from the policy."""
        latents = self.latents(batch.next_states)
        actions = self.propose(latents, moment.new_key())
        values = self.two_values(self.target_critics, latents, actions, moment.new_key())
        columns = (batch.rewards, batch.discounts, tf.reduce_min(values, 0), batch.weights > 0)
        by_step = (tf.reshape(column, [self.config("horizon"), -1]) for column in columns)
        backed_up = returns.n_step_returns(self.config("n_step"), *by_step)
        return Targets(latents, tf.reshape(backed_up, [-1]))

    def model_loss(
        self, batch: Batch, targets: Targets, moment: Moment
    ) -> tuple[tf.Tensor, Tensors, tf.Tensor, tf.Tensor]:
        """The loss and its terms, and each step's predicted latent and the first critic's value."""
        path = [self.latents(batch.states)]
        for actions in tf.split(batch.actions, self.config("horizon")):
            path.append(self.next_latents(path[-1], actions))
        latents, following = tf.concat(path[:-1], axis=0), tf.concat(path[1:], axis=0)
        rewards = self.reward(latents, batch.actions)
        ends = self.termination(latents, batch.actions)[:, 0]
        rate = self.config("critic_dropout")
        dropout = Dropout(rate, moment.new_key()) if rate else None
        values = self.critics(latents, batch.actions, dropout=dropout)  # [critics, H * B, N]
        has_ended = tf.cast(tf.equal(batch.discounts, 0), tf.float32)
        value_errors = heads.cross_entropy(values, heads.two_hot(targets.values, self.atoms))
        errors = {
            "consistency": tf.reduce_mean(tf.square(following - targets.latents), axis=1),
            "reward": heads.cross_entropy(rewards, heads.two_hot(batch.rewards, self.atoms)),
            "value": tf.reduce_mean(value_errors, axis=0),
            "termination": tf.nn.sigmoid_cross_entropy_with_logits(has_ended, ends),
        }
        terms = {name: losses.weighted_mean(each, batch.weights) for name, each in errors.items()}
        loss = tf.add_n([self.settings[f"{name}_weight"] * term for name, term in terms.items()])
        loss += self.encode.regularisation(batch.states, batch.weights[: self.config("batch_size")])
        logs = {f"{name}_loss": term for name, term in terms.items()}
        return loss, logs, latents, heads.from_two_hot(values[0], self.atoms)

    def actor_loss(
        self, latents: tf.Tensor, weights: tf.Tensor, moment: Moment
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean of beta A log pi(a | z) - Q(z, a) / S, for A actions; and the entropy."""
        actions, log_probs = self.actor.sample_with_log_prob(latents, moment.new_key())
        values = tf.reduce_mean(
            self.two_values(self.critics, latents, actions, moment.new_key()), 0
        )
        spread = tf.maximum(central_range(values[: self.config("batch_size")]), 1.0)
        scale = self.value_scale.assign_add(_SCALE_RATE * (spread - self.value_scale))
        beta = self.settings["entropy_weight"] * self.env_spec.flat_action_dim
        loss = losses.weighted_mean(beta * log_probs - values / tf.stop_gradient(scale), weights)
        return loss, -losses.normalised_mean(log_probs, weights)

    # What it is asked, and how it is built.

    def answers(self) -> dict[str, Any]:
        """The critics' mean. A state's value is that of the policy's choice, without a search."""

        def q_values(obs: np.ndarray, action: Any) -> np.ndarray:
            states = self.actor.flat_states(obs)
            if action is None:
                action = self.actor.act(states, None)
            actions = self.env_spec.action_space.flatten_n(action)
            check_an_action_each(actions, states)
            return self.critics.ask(self._mean_value, states, actions, sess=None)

        return {"value": q_values, "q_values": q_values}

    def steady_settings(self) -> dict[str, Any]:
        """A schedule may give a count a fraction."""
        settings = super().steady_settings()
        return settings | {"iterations": round(settings["iterations"])}

    def _build_networks(self) -> None:
        networks, config, name = self.learner.networks, self.config, self.name
        size, atoms, hidden = config("latent_size"), config("atoms"), config("hidden_sizes")
        layers = self._layers(config("embedding_hidden_sizes"), size)
        self.embedding = PlainNetwork(networks.feature_spec, f"{name}_embedding", layers)
        networks.add("embedding", self.embedding)
        networks.feature_spec = spec = feature_spec(size, self.env_spec)

        def of_steps(role: str, layers: MLPConfig, members: int | None = None) -> PlainNetwork:
            return PlainNetwork(spec, f"{name}_{role}", layers, True, unit_actions(spec), members)

        self.dynamics = of_steps("dynamics", self._layers(hidden, size))
        self.reward = of_steps("reward", self._layers(hidden, atoms, 0.0))
        # It is small, since tasks that never end pay for it too.
        self.termination = of_steps("termination", self._layers(hidden[:1], 1, 0.0))
        self.critics = of_steps("critics", self._layers(hidden, atoms, 0.0), config("critics"))
        layers = self._layers(hidden, 2 * spec.flat_action_dim, _POLICY_OUTPUT_GAIN)
        self.actor = SquashedNormalMLPPolicy(spec, f"{name}_actor", f"{name}_actor", layers)
        for role in ("dynamics", "reward", "termination", "actor"):
            networks.add(role, getattr(self, role))
        self.target_critics = networks.add_with_target("critics", self.critics)

        states = self.observations.rows_placeholder("state")
        encoding = GraphCall([states], [self.latents(states)])
        for network in (self.actor, self.critics):
            network.viewpoint = dataclasses.replace(
                network.viewpoint, encode=lambda rows, sess: encoding(rows, sess=sess)[0]
            )
        step = [self.actor.state_input, self.actor.action_input]
        values = heads.from_two_hot(self.critics(*step), self.atoms)
        self._mean_value = GraphCall(step, [tf.reduce_mean(values, axis=0)])

    def _layers(self, sizes: list[int], outputs: int, gain: float | None = None) -> MLPConfig:
        """The last gives logits with that `gain`. Without one, it is normalised like the others."""
        form = (self.config("activation"), self.config("orthogonal_init"))
        *hidden, last = make_mlp_config(sizes, outputs, *form)
        last |= {"NORM": "LAYER"} if gain is None else {"W_GAIN": gain}
        return [*(layer | {"NORM": "LAYER"} for layer in hidden), last]


def simplicial(rows: tf.Tensor) -> tf.Tensor:
    """SimNorm: a softmax within each group of units, which keeps a latent bounded and sparse."""
    return tf.reshape(tf.nn.softmax(tf.reshape(rows, [-1, _GROUP])), [-1, rows.shape[1]])


def central_range(values: tf.Tensor) -> tf.Tensor:
    """The 95th percentile of `values` [B] less the 5th."""
    ranks = np.arange(values.shape[0])
    high, low = (np.maximum(1 - np.abs(ranks - share * ranks[-1]), 0) for share in (0.95, 0.05))
    return tf.reduce_sum(tf.sort(tf.stop_gradient(values)) * (high - low))
