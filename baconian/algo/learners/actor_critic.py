"""What the replay algorithms with an actor share: critics of actions, from which it learns."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.exploration import ExplorationBonus
from baconian.algo.learners.acting import Sight
from baconian.algo.learners.default_networks import default_action_values, default_critic
from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.algo.learners.settings import Schedules, fading
from baconian.algo.maths import heads, losses
from baconian.algo.maths.noise import ColouredNoise, as_shares
from baconian.algo.memory import BaseReplayBuffer
from baconian.algo.memory.rows import Batch
from baconian.algo.networks.flattener import Flattener
from baconian.algo.networks.network_owner import NetworkOwner
from baconian.algo.value_func import MLPQValueFunction
from baconian.common.checks import typechecked
from baconian.common.error import WrongTypeError
from baconian.common.spaces import Discrete
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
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
    """`policy` is the `actor`. `value_func` is the first of the `critics`, which share its form.

    A subclass implements `make_actor` and `learn`, with `fit_critics` and `descend_actor`.
    """

    default_name: ClassVar[str | None] = None
    """If not that of the class."""
    actor_kinds: ClassVar[tuple[type, ...]] = (NetworkOwner,)
    critic_kinds: ClassVar[tuple[type, ...]] = (MLPQValueFunction,)
    with_critics: Sequence[NetworkOwner] = ()
    with_actor: Sequence[NetworkOwner] = ()
    """More networks that learn by the steps of the critics, and of the actor."""

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        value_func: Any,
        policy: Any,
        schedule_param_list: Schedules | None = None,
        name: str | None = None,
        replay_buffer: BaseReplayBuffer | None = None,
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self._check_kind("value_func", value_func, self.critic_kinds)
        self._check_kind("policy", policy, self.actor_kinds)
        self.actor, self.critic = policy, value_func
        arguments = (self.named(name), schedule_param_list, replay_buffer)
        super().__init__(env_spec, config_or_config_dict, *arguments, bonus=bonus, encoder=encoder)

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str | None = None,
        *,
        network: Network | None = None,
    ) -> Self:
        cls.check_actions(env_spec)
        name = cls.named(name)
        encoder, seen = encoder_for(env_spec, config, name, network)
        actor, critic = cls.make_actor(seen, config, name), cls.make_critic(seen, config, name)
        return cls(env_spec, config, critic, actor, name=name, encoder=encoder)

    @classmethod
    def named(cls, name: str | None) -> str:
        return name or cls.default_name or cls.__name__.lower()

    @classmethod
    def make_actor(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        """That of a run from a spec. Behind an encoder, `spec` is that of the features."""
        raise NotImplementedError

    @classmethod
    def make_critic(cls, spec: EnvSpec, config: DictConfig, owner: str) -> Any:
        if isinstance(spec.action_space, Discrete):
            return default_action_values(spec, config, owner)
        return default_critic(spec, config, owner)

    def build(self) -> None:
        learner, config = self.learner, self.config
        count = config("critics") if "critics" in config else 1
        roles = ["critic", *(f"critic_{number + 1}" for number in range(1, count))]
        others = [self.critic.make_copy(name=f"{self.name}_{role}") for role in roles[1:]]
        self.critics = [self.critic, *others]
        """All that are trained. The first is `critic`."""
        self.target_critics = list(map(learner.networks.add_with_target, roles, self.critics))
        """A slowly moving copy of each of the `critics`."""
        self.target_critic = self.target_critics[0]
        learner.networks.add("actor", self.actor)
        parts = [*self.critics, self.encode, *self.with_critics]
        self.descend_critics = learner.add_descent(
            "critic", parts, "critic_lr", config("critic_clip_norm")
        )
        norms = (config("actor_clip_norm"), config("actor_max_grad_norm"))
        parts = [self.actor, *self.with_actor]
        self.descend_actor = learner.add_descent("actor", parts, "actor_lr", *norms)

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        return self.propose(self.encode(sight.states), sight, key), sight.memory

    def propose(self, features: tf.Tensor, sight: Sight, key: tf.Tensor | None) -> tf.Tensor:
        """The actions, from the features that the actor takes."""
        return self.actor.propose(features, key, sight.allowed)

    def act_at_random(self, sight: Sight, key: tf.Tensor) -> tf.Tensor:
        if not isinstance(self.noise, ColouredNoise):
            return super().act_at_random(sight, key)
        centre, half_width = self.actor.box.centre_and_half_width
        return centre + half_width * (2 * as_shares(sight.noise) - 1)

    def paced(self, settings: Mapping[str, Any], steps: Any, planned: Any) -> dict[str, Any]:
        """Any `early_noise` fades over the start of a run. Tests have none."""
        paced = super().paced(settings, steps, planned)
        if "early_noise" in settings:
            first = 0.0 if self.is_testing else settings["early_noise"]
            paced["early_noise"] = fading(first, steps, planned)
        return paced

    def critic_loss(
        self, critic: Any, states: tf.Tensor, batch: Batch, targets: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """One critic's loss, and its values [B] of the batch's actions."""
        values = critic(states, batch.actions)
        return self.td_loss(values - targets, batch.weights), values

    def for_critics(self, encoded: tf.Tensor, batch: Batch) -> tf.Tensor:
        """What the critics take, from the encoder's features of the batch's states."""
        return encoded

    def flat_actions(self, actions: tf.Tensor) -> tf.Tensor:
        """A batch's actions as critics take them, with each choice one-hot."""
        return Flattener(self.env_spec.action_space).in_graph(actions)

    def critics_loss(self, batch: Batch, targets: Any) -> tuple[Any, ...]:
        """The summed loss, each critic's values, the encoder's features, and what they saw."""
        batch = batch._replace(actions=self.flat_actions(batch.actions))
        encoded = self.encode(batch.states)
        seen = self.for_critics(encoded, batch)
        fits = [self.critic_loss(critic, seen, batch, targets) for critic in self.critics]
        terms, values = zip(*fits, strict=True)
        loss = tf.add_n([*terms, *(critic.regularisation() for critic in self.critics)])
        penalty = self.encode.regularisation(batch.states, batch.weights)
        return loss + penalty, values, encoded, seen

    def fit_critics(self, batch: Batch, targets: Any, means: tf.Tensor | None = None) -> CriticFit:
        """One step of all the critics. `targets` are [B], or [B, N] for N samples of each.

        They may be anything else that `critic_loss` takes, if their `means` [B] are given too.
        """
        loss, values, *features = self.descend_critics(lambda: self.critics_loss(batch, targets))
        expected = heads.mean_of(targets) if means is None else means
        errors = tf.add_n([tf.abs(value - expected) for value in values]) / len(values)
        return CriticFit(loss, losses.normalised_mean(values[0], batch.weights), errors, *features)

    def q_values(self, obs: Any, action: Any, sess: Session | None = None) -> np.ndarray:
        """[B]: the first critic's value of each observation and action.

        With a recurrent critic, they are those of one episode, from its first step.
        """
        return self.critic.forward(obs, action, sess)[:, 0]

    def answers(self) -> dict[str, Any]:
        """The first critic's. A state's value is that of the actor's choice there."""
        actor, space = self.actor, self.env_spec.action_space

        def q_values(obs: np.ndarray, action: Any) -> np.ndarray:
            if action is not None:
                return self.q_values(obs, action)
            if isinstance(space, Discrete):
                each = (np.full(len(obs), choice) for choice in range(*space.bound()))
                return np.stack([self.q_values(obs, actions) for actions in each], axis=1)
            sess = actor.viewpoint.session(None)
            inputs = actor.viewpoint.inputs(actor.flat_states(obs), sess)
            return self.q_values(obs, actor.likeliest(inputs, sess))

        def mean_value(obs: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
            return (actor.action_probabilities(obs, masks) * q_values(obs, None)).sum(axis=1)

        if not isinstance(space, Discrete):
            return {"value": q_values, "q_values": q_values}
        shares = actor.action_probabilities
        return {"value": mean_value, "q_values": q_values, "action_probabilities": shares}

    def _check_kind(self, argument: str, network: Any, kinds: tuple[type, ...]) -> None:
        if not isinstance(network, kinds):
            raise WrongTypeError(
                f"{type(self).__name__}, argument {argument!r}: {type(network).__name__} is not "
                f"an instance of {' or '.join(kind.__name__ for kind in kinds)}"
            )


def lowest_value(
    critics: Sequence[MLPQValueFunction], states: tf.Tensor, actions: tf.Tensor
) -> tf.Tensor:
    """[B]: the most pessimistic estimate, which offsets the actor's hunt for their errors."""
    return functools.reduce(tf.minimum, [critic(states, actions) for critic in critics])
