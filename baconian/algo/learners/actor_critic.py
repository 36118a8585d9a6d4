"""What the replay algorithms with an actor share: critics of actions, from which it learns."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.exploration.action_noise import ActorNoise
from baconian.algo.learners.descent import td_loss
from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.algo.maths import losses
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.algo.value_func import MLPQValueFunction
from baconian.common.state import Parts
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.workspace import Session


class CriticFit(NamedTuple):
    """The critics' summed `loss`, the first's mean value, and their `errors`' mean size [B].

    The actor learns from the same features as they did, so only they train the encoder.
    """

    loss: tf.Tensor
    mean_q: tf.Tensor
    errors: tf.Tensor
    encoded: tf.Tensor
    """The encoder's features of the states."""
    critics_saw: tf.Tensor


class ActorCritic(ReplayAlgo):
    """A subclass's constructor calls `_add_critics`, and gives a deterministic actor `_noise`."""

    _CRITICS: ClassVar[int]
    _RATES: ClassVar[tuple[str, ...]] = ("critic_lr", "actor_lr")
    _noise: ActorNoise | None = None

    @register_counter_info_to_status_decorator(1, "predict")
    def predict(
        self,
        obs: Any,
        sess: Session | None = None,
        batch_flag: bool = False,
        deterministic: bool = False,
    ) -> np.ndarray:
        """A batch of actions inside the space, of length 1 for a single observation."""
        return self._actions(obs, deterministic, sess)

    def act_in_graph(self, numbers: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.actor.propose(self._encoder(self._input.as_it_stands(numbers)), None), memory

    def q_values(self, obs: Any, action: Any, sess: Session | None = None) -> np.ndarray:
        """[B]: the first critic's value of each observation and action.

        With a recurrent critic, they are those of one episode, from its first step.
        """
        return self.critic.forward(obs, action, sess)[:, 0]

    def reset(self, env_indices: Sequence[int] | None = None) -> None:
        if self._noise is not None:
            self._noise.reset(env_indices)

    def seed_testing(self, seed: int) -> None:
        super().seed_testing(seed)
        if self._noise is not None:
            self._noise.seed_testing(seed)

    def declare_state(self) -> Parts:
        noise = {} if self._noise is None else self._noise.declare_state()
        return {**super().declare_state(), **noise}

    def _observe(self, states: np.ndarray, sess: Session | None) -> np.ndarray:
        return self._encoder._features(states, sess)

    def _act(self, seen: np.ndarray, explores: bool, sess: Session | None) -> np.ndarray:
        if self._noise is not None:
            return self._noise.actions_from(self.actor._evaluate(seen, sess), explores)
        return self.actor._act(seen, self.acting_keys.next_key() if explores else None, sess)

    def _add_critics(
        self,
        value_func: Any,
        policy: Any,
        more_for_critics: Sequence[tf.Variable] = (),
        more_for_actor: Sequence[tf.Variable] = (),
    ) -> None:
        """`value_func` is the first of `_CRITICS` critics. The others have its form."""
        name = self.name
        roles = ["critic", *(f"critic_{number + 1}" for number in range(1, self._CRITICS))]
        others = [value_func.make_copy(name=f"{name}_{role}") for role in roles[1:]]
        self.critics = [value_func, *others]
        self.target_critics = [
            self._add_network(role, critic, f"{name}_target_{role}")
            for role, critic in zip(roles, self.critics, strict=True)
        ]
        self.actor, self.critic, self.target_critic = policy, value_func, self.target_critics[0]
        weights = [weight for part in (*self.critics, self._encoder) for weight in part.variables]
        self._descend_critics = self._add_descent(
            "critic", [*weights, *more_for_critics], self.config("critic_clip_norm")
        )
        norms = (self.config("actor_clip_norm"), self.config("actor_max_grad_norm"))
        self._descend_actor = self._add_descent(
            "actor", [*policy.variables, *more_for_actor], *norms
        )

    def _for_critics(self, encoded: tf.Tensor, batch: Batch) -> tf.Tensor:
        """What the critics take, from the encoder's features of the batch's states."""
        return encoded

    def _fit_critics(self, batch: Batch, targets: tf.Tensor, moment: Moment) -> CriticFit:
        def loss_of() -> tuple[Any, ...]:
            encoded = self._encoder(batch.states)
            seen = self._for_critics(encoded, batch)
            values = [critic(seen, batch.actions) for critic in self.critics]
            terms = [td_loss(value - targets, batch.weights, self.config) for value in values]
            terms += [critic.regularisation() for critic in self.critics]
            penalty = self._encoder.regularisation(batch.states, batch.weights)
            return tf.add_n(terms) + penalty, values, encoded, seen

        loss, values, *features = self._descend_critics(loss_of, moment.settings["critic_lr"])
        errors = tf.add_n([tf.abs(value - targets) for value in values]) / len(values)
        return CriticFit(loss, losses.normalised_mean(values[0], batch.weights), errors, *features)


def lowest_value(
    critics: Sequence[MLPQValueFunction], states: tf.Tensor, actions: tf.Tensor
) -> tf.Tensor:
    """[B]: the most pessimistic estimate, which offsets the actor's hunt for their errors."""
    return functools.reduce(tf.minimum, [critic(states, actions) for critic in critics])
