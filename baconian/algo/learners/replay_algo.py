"""The base of the algorithms that learn from replay. B is the number of rows."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import tensorflow as tf

from baconian.algo.algo import Config, SamplingPlan
from baconian.algo.encoders import Encoder, Network, encoder_for
from baconian.algo.exploration import ExplorationBonus, bonus_for
from baconian.algo.learners.acting import Acting
from baconian.algo.learners.acting_algo import ActingAlgo
from baconian.algo.learners.replay_learner import ReplayLearner
from baconian.algo.learners.replay_update import Logs
from baconian.algo.learners.settings import Schedules
from baconian.algo.maths import losses
from baconian.algo.memory import BaseReplayBuffer
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.common.files import PathLike
from baconian.common.samples import Samples
from baconian.common.state import Parts
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.core.data_set import DataSet
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import count_calls, register_counter_info_to_status_decorator
from baconian.envs.goals import GoalFunctions, OfGoals
from baconian.envs.vector import VectorEnv
from baconian.tf.exchange import Exchange
from baconian.tf.placeholder_input import MultiPlaceholderInput
from baconian.tf.workspace import Session


class ReplayAlgo(ActingAlgo):
    """A subclass implements `build`, `act` and `learn`, and its `learner` does the rest.

    In those, flat observations become features through `encode`, or for targets `target_encode`.
    """

    mixes_in_data: ClassVar[bool] = True
    """Whether the setting `data` gives half of each batch, or else fills the table."""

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
        self.exchange = Exchange(config.config_dict.get("workers", 1))
        self.bonus, self.encoder = bonus or bonus_for(env_spec, config, name), encoder
        self.data_set = DataSet.named_in(env_spec, config)
        learner = ReplayLearner(self, replay_buffer, self.bonus, encoder, self.mixes_in_data)
        self.learner = learner
        self.observations, self.replay_buffer = learner.memory.observations, learner.memory.buffer
        self.scaler, self.settings = self.observations.scaler, learner.settings
        self.encode, self.target_encode = learner.networks.encoder, learner.networks.target_encoder
        self.warm_up_steps = config("warm_up_steps")
        self.compiles_acting = config("xla") and self.encode.suits_xla
        with self.workspace.active():
            self.build()
            self.acting = Acting(self, warms_up=self.warm_up_steps > 0)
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

    def learn(self, batch: Batch, moment: Moment) -> tuple[Logs, tf.Tensor]:
        """One update. Gives scalars to log, and each row's error [B] for its priority."""
        raise NotImplementedError

    def note_samples(self, samples: Samples) -> None:
        """Sees the steps that have just been stored."""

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

    def paced(self, settings: Mapping[str, Any], steps: Any, planned: Any) -> dict[str, Any]:
        return self.learner.paced(settings, steps, planned)

    def steady_settings(self) -> dict[str, Any]:
        return self.learner.steady(self.parameters.present_values())

    @property
    def steps_stored(self) -> int:
        return self.replay_buffer.steps_added * self.exchange.workers

    # What agents and scripts call.

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        every, first = self.config("train_every"), self.learner.memory.fewest_steps
        return SamplingPlan(every, every, first * self.exchange.workers, keeps_samples=True)

    def meet_task(self, envs: VectorEnv) -> None:
        self.learner.goals.find_in(envs.instances)

    def use_hindsight(
        self, compute_reward: OfGoals, compute_terminated: OfGoals | None = None
    ) -> None:
        """Gives a goal task's functions, where no experiment finds them. They are not saved."""
        self.learner.goals.give(GoalFunctions(compute_reward, compute_terminated))

    def prepare_to_train(self) -> None:
        self.learner.goals.check_ready()
        self.learner.memory.rewards.warn_if_overruled()
        self.learner.read_data()
        self.learner.memory.reserve(self.last_step)

    @register_counter_info_to_status_decorator(1, "init", under_status="INITED")
    def init(self, sess: Session | None = None, source_obj: Self | None = None) -> None:
        self.learner.storage.choose(sess)
        with self.learner.storage.using(sess):
            for part in (self.learner.networks, self.parameters, *filter(None, [self.bonus])):
                part.init()
            if source_obj is not None:
                self.copy_from(source_obj)
        super().init()

    def actions_for(self, obs: Any, masks: Any, deterministic: bool, sess: Session | None) -> Any:
        sess = sess or self.learner.storage.chosen_session
        return super().actions_for(obs, masks, deterministic, sess)

    @register_counter_info_to_status_decorator(1, "append_to_memory")
    def append_to_memory(self, samples: Samples) -> None:
        """A `TransitionData` continues the one before it. Each trajectory stands alone."""
        with self.learner.storage.using(None):
            self.learner.memory.append(samples, self.setting("bonus_scale") if self.bonus else 0.0)
        self.note_samples(samples)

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
            results = self.learner.train(batch_data, train_iter, update_target, self.fed_settings())
        return results | self.results_on_host()

    def note_updates(self, results: dict[str, float], calls: int) -> None:
        """Counts and records what a loop has done in place of `train`."""
        count_calls(self.train, calls)
        self.recorder.append_all(self, results | self.results_on_host())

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
        return {**super().declare_state(), **self.learner.declare_state()}
