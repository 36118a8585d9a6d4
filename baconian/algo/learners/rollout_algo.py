"""What PPO and AWR share: a stochastic policy and state values, learned from runs of steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import tensorflow as tf

from baconian.algo.algo import SamplingPlan
from baconian.algo.encoders import Encoder, Encoders, check_takes, or_none
from baconian.algo.learners.acting import Acting, Sight
from baconian.algo.learners.acting_algo import ActingAlgo
from baconian.algo.learners.rollout_learner import RolloutLearner
from baconian.algo.learners.settings import Settings, fading, ramp
from baconian.algo.learners.value_unit import ValueUnit
from baconian.algo.maths.noise import ColouredNoise
from baconian.algo.memory.paths import Paths
from baconian.algo.networks.descent import Adjust, Descent
from baconian.algo.networks.observation_input import ObservationInput
from baconian.algo.networks.viewpoint import Viewpoint
from baconian.algo.policy import NormalDistributionMLPPolicy
from baconian.algo.policy.stochastic_mlp import Distribution, StochasticMLPPolicy
from baconian.algo.value_func import MLPVValueFunc
from baconian.common.checks import whole_number
from baconian.common.sample_data import TrajectoryData
from baconian.common.state import Parts
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf import draws
from baconian.tf.calls import Tensors
from baconian.tf.exchange import Exchange
from baconian.tf.network import check_one_mode
from baconian.tf.optimizers import Adam, Momentum
from baconian.tf.placeholder_input import MultiPlaceholderInput
from baconian.tf.workspace import Session, default_session

# Storing this often lets a scaler find the observations' scale early in the first rollout.
_STORE_EVERY_PER_ENV = 128


class RolloutAlgo(ActingAlgo):
    """A subclass's constructor sets `config`, calls `add_networks`, and ends with `compile`.

    It implements `from_config`, `learn`, `append_to_memory`, `train`, `steps_stored` and
    `first_log_variance`. The setting `lr_fraction` is the share of the learning rates that their
    decay has left.
    """

    network_names: Sequence[str] = ("policy", "value_func", "encoder", "value_encoder")
    """The attributes that hold the networks to save."""

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        return self.propose(self.encoders.policy(sight.states), sight, key), sight.memory

    def propose(self, features: tf.Tensor, sight: Sight, key: tf.Tensor | None) -> tf.Tensor:
        """The actions, from the features that the policy takes."""
        if sight.noise is None:
            return self.policy.propose(features, key, sight.allowed)
        assert isinstance(self.policy, NormalDistributionMLPPolicy)
        share, white = self.settings["coloured_share"], draws.normal(tf.shape(sight.noise), key)
        return self.policy.with_noise(
            features, share**0.5 * sight.noise + (1 - share) ** 0.5 * white
        )

    def learn(self, paths: Paths, key: tf.Tensor) -> Tensors:
        """One whole update. Gives scalars to log."""
        raise NotImplementedError

    def distribution_at(self, states: tf.Tensor, allowed: tf.Tensor | None = None) -> Distribution:
        return self.policy.distribution(self.encoders.policy(states), allowed)

    def values_at(self, states: tf.Tensor) -> tf.Tensor:
        return self.value_func(self.encoders.value(states))

    @property
    def reward_unit(self) -> float:
        """The reward that is 1 to the value function."""
        return 1 / self.value_unit.reward_scale

    @property
    def first_log_variance(self) -> float:
        raise NotImplementedError

    def paced(self, settings: Mapping[str, Any], steps: Any, planned: Any) -> dict[str, Any]:
        paced = {"lr_fraction": ramp(1.0, settings["final_lr_fraction"], steps, planned)}
        # Coloured noise finds far rewards but biases the gradient, so it gives way to white.
        return paced | ({"coloured_share": fading(1.0, steps, planned)} if self.noise else {})

    # What agents and scripts call.

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        return SamplingPlan(self.config("rollout_steps"), _STORE_EVERY_PER_ENV * num_envs)

    @register_counter_info_to_status_decorator(1, "init", under_status="INITED")
    def init(self, sess: Session | None = None, source_obj: Self | None = None) -> None:
        with default_session(sess):
            for part in (*self._parts.values(), self.parameters):
                part.init()
            self.reset_deviation()
            if source_obj is not None:
                self.copy_from(source_obj)
        super().init()

    def answers(self) -> dict[str, Any]:
        found = {"value": lambda obs, _: self.value_func.forward(obs)[:, 0] * self.reward_unit}
        return found | self.policy.answers()

    def warm_up(self, trajectory_data: TrajectoryData) -> None:
        self.observations.update(trajectory_data("state_set"))

    save = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.save)
    load = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.load)

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            "observations": self.observations,
            "unit": self.value_unit,
        }

    # What a subclass builds with.

    def add_networks(
        self,
        policy: StochasticMLPPolicy,
        value_func: MLPVValueFunc,
        encoder: Encoder | None,
        time_index: bool = False,
    ) -> None:
        """The values get a copy of `encoder`, since fitting them must not move the policy."""
        spec, self.exchange = self.env_spec, Exchange(self.config.config_dict.get("workers", 1))
        self.policy, self.value_func, self.encoder = policy, value_func, encoder
        self.value_encoder = encoder and encoder.make_copy(name=f"{self.name}_value_encoder")
        self.encoders = Encoders(or_none(encoder, spec), or_none(self.value_encoder, spec))
        for network in (policy, value_func):
            check_takes(network, self.feature_spec)
            check_one_mode(network.network, type(self).__name__)
        self.observations = ObservationInput.from_config(
            spec.obs_space, self.config, bool(encoder), time_index
        )
        self.scaler = self.observations.scaler
        self.value_unit = ValueUnit(lambda: self.setting("gamma"))
        for owner, front in zip((policy, value_func), self.encoders, strict=True):
            owner.viewpoint = Viewpoint(spec.obs_space, self.observations, front.features_of)
            if isinstance(front, Encoder):
                front.viewpoint = Viewpoint(spec.obs_space, self.observations)
        self.settings = Settings(self)
        self.settings.add("lr_fraction")
        self.compiles_acting = self.config("xla") and self.encoders.policy.suits_xla

    def add_noise(self, colour: float) -> None:
        """For the start of a run, if the policy is a Gaussian and the `colour` is not white's 0."""
        if colour and isinstance(self.policy, NormalDistributionMLPPolicy):
            self.noise = ColouredNoise(self.policy.action_width, colour)
            self.settings.add("coloured_share")

    def add_descent(self, optimizer: Adam | Momentum, *rate: str, adjust: Adjust = list) -> Descent:
        """Its rate is the product of the settings `rate`, and decays over the run."""
        x = self.settings
        return Descent(
            optimizer,
            lambda: math.prod((x[name] for name in rate), start=x["lr_fraction"]),
            adjust,
            exchange=self.exchange,
        )

    @property
    def feature_spec(self) -> EnvSpec:
        """What the policy and the value function must take."""
        return self.encoders.policy.feature_spec

    def compile(self, variables: Sequence[tf.Variable], inputs: Tensors) -> None:
        """Builds the calls of `act` and `learn`, which may also read the placeholders `inputs`.

        `variables` are those that are saved beside the networks', such as the optimisers'.
        """
        self.acting = Acting(self)
        xla = self.compiles_acting and self.exchange.workers == 1
        self.learner = RolloutLearner(self, self.policy, self.learn, inputs, xla)
        parameters = self.settings.as_parameters(variables, self.learner.input_names)
        names = self.network_names
        listed = [{"obj": part, "attr_name": key} for key in names if (part := getattr(self, key))]
        MultiPlaceholderInput.__init__(self, listed, parameters)

    def settings_for(self, train_iter: int | None) -> dict[str, Any]:
        """Those of one update. `train_iter` replaces both networks' that end in that name."""
        fed = self.fed_settings()
        if train_iter is not None:
            count = whole_number("train_iter", train_iter, minimum=0)
            fed |= {key: count for key in fed if key.endswith("_train_iter")}
        return fed

    def reset_deviation(self) -> None:
        self.policy.set_log_variance(self.first_log_variance)
