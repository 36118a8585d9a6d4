"""The base of the algorithms that learn from replay. B is the number of rows."""

from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config, ModelFreeAlgo, OffPolicyAlgo, SamplingPlan
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.exploration import ExplorationBonus, bonus_for
from baconian.algo.learners.acting import Acting
from baconian.algo.learners.replay_learner import ReplayLearner
from baconian.algo.learners.replay_update import Logs
from baconian.algo.learners.settings import Schedules
from baconian.algo.maths import losses
from baconian.algo.memory import BaseReplayBuffer
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.common.files import PathLike
from baconian.common.samples import Samples
from baconian.common.seeding import RandomStream, derive_seed
from baconian.common.state import Parts
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.core.env import EnvSpec
from baconian.core.per_asker import StreamPerAsker
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.placeholder_input import MultiPlaceholderInput
from baconian.tf.workspace import Session


class ReplayAlgo(ModelFreeAlgo, OffPolicyAlgo, MultiPlaceholderInput):
    """A subclass implements `build`, `act` and `learn`, and its `learner` does the rest.

    In those, `settings` holds a placeholder for each number in the template that may change, and
    flat observations become features through `encode`, or for the targets `target_encode`.
    """

    draws_actions: ClassVar[bool] = True
    """Whether it explores by giving `act` a key. If not, it implements `explore`."""

    def __init__(
        self,
        env_spec: EnvSpec,
        config_or_config_dict: Config,
        name: str,
        schedule_param_list: Schedules | None = None,
        replay_buffer: BaseReplayBuffer | None = None,
        *,
        bonus: ExplorationBonus | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.config = config = construct_dict_config(config_or_config_dict, self)
        self.check_actions(env_spec)
        super().__init__(env_spec, name)
        self.bonus, self.encoder = bonus or bonus_for(env_spec, config, name), encoder
        self.learner = learner = ReplayLearner(self, replay_buffer, self.bonus, encoder)
        self.observations, self.replay_buffer = learner.memory.observations, learner.memory.buffer
        self.scaler, self.settings = self.observations.scaler, learner.settings
        self.encode, self.target_encode = learner.networks.encoder, learner.networks.target_encoder
        seed_for = self.workspace.scope.seed_for
        self._draws = StreamPerAsker(
            self, RandomStream, seed_for("exploring", name), seed_for("exploring in tests", name)
        )

        with self.workspace.active():
            self.build()
            sizes = (self.observations, env_spec.action_space, self.memory_size)
            self.acting = Acting(name, self.act, *sizes, self.draws_actions)
        parameters = learner.compile(self.learn, schedule_param_list)
        parts = [{"obj": x, "attr_name": role} for role, x in learner.networks.by_role.items()]
        MultiPlaceholderInput.__init__(self, parts, parameters)

    @classmethod
    def from_config(
        cls, env_spec: EnvSpec, config: DictConfig, *, network: Network | None = None
    ) -> Self:
        """For a subclass that makes its networks in `build`."""
        name = cls.__name__.lower()
        return cls(env_spec, config, name, encoder=encoder_for(env_spec, config, name, network)[0])

    # What a subclass implements.

    def build(self) -> None:
        """Adds the networks to `learner.networks`, and makes their descents."""
        raise NotImplementedError

    def act(
        self, states: tf.Tensor, memory: tf.Tensor, key: tf.Tensor | None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The actions [B, A] at scaled, flat `states`, and the next `memory` [B, memory_size].

        Without a `key` they are the greedy ones.
        """
        raise NotImplementedError

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        """One update. Gives scalars to log, and each row's error [B] for its priority."""
        raise NotImplementedError

    def explore(self, states: np.ndarray, sess: Session | None) -> np.ndarray:
        """Packed actions for training, once the warm-up is over."""
        return self.acting.packed(self.action_rows(states, self.acting_keys.next_key(), sess))

    def results_on_host(self) -> dict[str, float]:
        """What each call of `train` reports beside the logs of `learn`."""
        return {}

    # What it builds with.

    def td_loss(self, errors: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """The loss that the settings `loss` and `loss_reduction` describe."""
        terms = losses.huber(errors) if self.config("loss") == "huber" else tf.square(errors)
        mean = losses.weighted_mean(terms, weights)
        if self.config("loss_reduction") == "mean":
            return mean
        return mean * tf.reduce_sum(tf.cast(weights > 0, tf.float32))

    def action_rows(
        self, states: np.ndarray, key: np.ndarray | None, sess: Session | None
    ) -> np.ndarray:
        """What `act` gives, on the host."""
        return self.acting(states, key, sess)[0]

    def actions_for(self, obs: Any, deterministic: bool, sess: Session | None) -> np.ndarray:
        """Packed actions for one observation or many."""
        states, sess = self.observations(obs), sess or self.learner.storage.chosen_session
        if deterministic:
            return self.acting.packed(self.action_rows(states, None, sess))
        if self.steps_stored >= self.learner.memory.warm_up_steps or self.is_testing:
            return self.explore(states, sess)
        if self.memory_size:  # It must follow every step.
            self.action_rows(states, None, sess)
        return self.env_spec.action_space.sample_batch(len(states), self.exploring_rng)

    @property
    def exploring_rng(self) -> np.random.Generator:
        """For exploring on the host."""
        return self._draws.present.rng

    @property
    def steps_stored(self) -> int:
        """All that it has been given."""
        return self.replay_buffer.steps_added

    # What agents and scripts call.

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        every = self.config("train_every")
        return SamplingPlan(every, every, self.learner.memory.fewest_steps, keeps_samples=True)

    def prepare_to_train(self) -> None:
        self.learner.memory.reserve(self.last_step)

    def seed_testing(self, seed: int) -> None:
        super().seed_testing(seed)
        self._draws.seed_testing(derive_seed(seed, "exploring in tests"))

    @register_counter_info_to_status_decorator(1, "init", under_status="INITED")
    def init(self, sess: Session | None = None, source_obj: Self | None = None) -> None:
        self.learner.storage.choose(sess)
        with self.learner.storage.using(sess):
            for part in (self.learner.networks, self.parameters, *filter(None, [self.bonus])):
                part.init()
            if source_obj is not None:
                self.copy_from(source_obj)
        super().init()

    @register_counter_info_to_status_decorator(1, "predict")
    def predict(
        self,
        obs: Any,
        sess: Session | None = None,
        batch_flag: bool = False,
        deterministic: bool = False,
    ) -> Any:
        """A batch of actions inside the space, of length 1 for a single observation."""
        return self.actions_for(obs, deterministic, sess)

    def act_in_graph(self, numbers: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.act(self.observations.as_it_stands(numbers), memory, None)

    @register_counter_info_to_status_decorator(1, "append_to_memory")
    def append_to_memory(self, samples: Samples) -> None:
        """A `TransitionData` continues the one before it. Each trajectory stands alone."""
        with self.learner.storage.using(None):
            self.learner.memory.append(samples, self.setting("bonus_scale"))

    @record_return_decorator(which_recorder="self")
    @register_counter_info_to_status_decorator(1, "train", under_status="TRAIN")
    def train(
        self,
        batch_data: Samples | None = None,
        train_iter: int | None = None,
        sess: Session | None = None,
        update_target: bool = True,
    ) -> dict[str, float]:
        """Makes `train_iter` updates, each on a new batch from replay or on all of `batch_data`.

        Returns the means of the updates' losses and statistics.
        """
        self.set_status("TRAIN")
        with self.learner.storage.using(sess):
            return (
                self.learner.train(batch_data, train_iter, update_target) | self.results_on_host()
            )

    @register_counter_info_to_status_decorator(1, "test", under_status="TEST")
    def test(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().test()

    @record_return_decorator(which_recorder="self")
    def save(
        self,
        global_step: int,
        save_path: PathLike | None = None,
        name: str | None = None,
        sess: Session | None = None,
    ) -> dict[str, Any]:
        with self.learner.storage.using(sess):
            return super().save(global_step, save_path, name)

    @record_return_decorator(which_recorder="self")
    def load(
        self,
        path_to_model: PathLike,
        model_name: str | None = None,
        global_step: int | None = None,
        sess: Session | None = None,
    ) -> dict[str, Any]:
        with self.learner.storage.using(sess):
            return super().load(path_to_model, model_name, global_step)

    def constructor_arguments(self) -> dict[str, Any]:
        # A schedule's clock is a closure, and loading must not depend on it.
        arguments = super().constructor_arguments()
        return {k: None if k == "schedule_param_list" else v for k, v in arguments.items()}

    def declare_state(self) -> Parts:
        own = {**self.learner.declare_state(), **self._draws.declared_as("draws")}
        return {**super().declare_state(), **own}
