"""What the algorithms that plan afresh at each step share."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import SamplingPlan
from baconian.algo.dynamics import ContinuousMLPGlobalDynamicsModel
from baconian.algo.dynamics.defaults import default_model
from baconian.algo.dynamics.world import World
from baconian.algo.learners.acting import Acting, Sight
from baconian.algo.learners.acting_algo import ActingAlgo
from baconian.algo.learners.model_based import ModelBasedAlgo, Reward, Terminal
from baconian.algo.learners.settings import Settings
from baconian.algo.networks.observation_input import ObservationInput
from baconian.algo.planning.planner import Planner, no_path_error, plan_size
from baconian.common.error import NonFiniteError
from baconian.common.precision import PrecisionWatch
from baconian.common.samples import Samples, separate_runs
from baconian.common.state import Parts
from baconian.config.dict_config import DictConfig
from baconian.core.data_set import DataSet
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.envs.tensor.env import TensorEnv
from baconian.tf.calls import extending


class PlanningAlgo(ModelBasedAlgo, ActingAlgo):
    """Its `act` is that of the planner which a subclass makes. Its memory is the last path."""

    default_name: ClassVar[str]
    planner: Planner
    remembers_warm_up = False
    acts_in_loops = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.observations = ObservationInput(self.env_spec.obs_space, scale=False)
        self.settings = Settings(self)
        self.settings.add("warm_start")
        self.acting = Acting(self, warms_up=True, traces=False)
        self.data_set = DataSet.named_in(self.env_spec, self.config)
        self._built_for: World | None = None
        self._precision = PrecisionWatch(self.env_spec.obs_space, self.name)

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str | None = None,
        task: TensorEnv | None = None,
        *,
        reward_func: Reward = None,
        terminal_func: Terminal = None,
    ) -> Self:
        cls.check_actions(env_spec)
        name = name or cls.default_name
        model = default_model(env_spec, config, name, task)
        functions = cls.functions_for(model, config, name, reward_func, terminal_func)
        return cls(env_spec, model, config, name=name, **functions)

    # What a subclass implements.

    def make_planner(self) -> Planner:
        """It is called again if the reward or the ends have been replaced."""
        raise NotImplementedError

    @property
    def horizon(self) -> int:
        return self.config("horizon")

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        actions, paths = self.planner.act(
            sight.states, sight.allowed, sight.memory, key, self.settings
        )
        return actions, paths * self.settings["warm_start"]

    def steady_settings(self) -> dict[str, Any]:
        """A schedule may give a count a fraction."""
        settings = super().steady_settings()
        counts = (name for name, kind in self.planner.SETTINGS.items() if kind.is_integer)
        return settings | {name: round(settings[name]) for name in counts if name in settings}

    @property
    def memory_size(self) -> int:
        return plan_size(self.horizon, self.env_spec.action_space.number_count)

    @property
    def steps_stored(self) -> int:
        return self._steps

    @property
    def warm_up_steps(self) -> float:  # type: ignore[override]
        steps = super().warm_up_steps
        if math.isfinite(steps) and not (steps and self._world.learns):
            return 0
        return max(steps, self.config("model_train_every"))  # The first fit comes no sooner.

    # What agents and scripts call.

    def aim_at(self, reward_func: Reward = None, terminal_func: Terminal = None) -> None:
        """Plans for this reward or these ends from now on, through the model that it has."""
        reward = self._world.reward if reward_func is None else reward_func
        terminal = self._world.terminal if terminal_func is None else terminal_func
        with extending(self.workspace):
            self.set_terminal_reward_function_for_dynamics_env(terminal, reward)

    def prepare_to_train(self) -> None:
        self._read_data()

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        if self.data_set:
            return SamplingPlan.without_steps(self.config("dynamics_model_train_iter"))
        first = self.warm_up_steps if math.isfinite(self.warm_up_steps) else 0
        every = max(self.config("model_train_every"), 1) if self._world.learns else num_envs
        return SamplingPlan(every, num_envs, int(first), keeps_samples=True)

    @register_counter_info_to_status_decorator(1, "predict_counter")
    def predict(
        self,
        obs: Any,
        is_reward_func: bool | None = None,
        batch_flag: bool = False,
        deterministic: bool = False,
        action_mask: Any = None,
    ) -> Any:
        """The first action of the best path from `obs`, or for a batch, that of each row.

        If `is_reward_func` is false, the function is a cost. By default only a `CostFunc` is.
        A `deterministic` search draws its paths from a seed that the observation decides.
        """
        observations, is_single = self.env_spec.obs_space.as_batch(obs)
        self._follow_world()
        fed = self.fed_settings()
        if is_reward_func is not None and bool(is_reward_func) == self._world.is_cost:
            fed |= self._reversed_reward()
        actions = self._actions(observations, action_mask, not deterministic, fed)
        is_unpacked = is_single and not batch_flag
        return self.env_spec.action_space.unpack(actions[0]) if is_unpacked else actions

    def append_to_memory(self, samples: Samples) -> None:
        for steps in separate_runs(samples):
            self._precision.see(steps.state_set)
        super().append_to_memory(samples)

    @record_return_decorator(which_recorder="self")
    @register_counter_info_to_status_decorator(1, "train_counter", under_status="TRAIN")
    def train(self, batch_data: Samples | None = None, **_: Any) -> dict[str, float]:
        """Fits the model to `batch_data`, or else to the memory."""
        super().train()
        if not self._world.learns:
            return {}
        self._read_data()
        is_mlp = isinstance(self.dynamics_model, ContinuousMLPGlobalDynamicsModel)
        return self._fit(batch_data, "mlp_dynamics" if is_mlp else self.dynamics_model.name)

    def declare_state(self) -> Parts:
        """With the plans of tests too, since a script's `predict` goes on from those."""
        return {**super().declare_state(), **self.acting.carried.declared_as("memory")}

    def _read_data(self) -> None:
        if self.data_set and not len(self.memory):
            self.append_to_memory(self.data_set.read())
            self._steps_at_fit = self._steps  # Errors before the first fit would say nothing.

    def _reversed_reward(self) -> dict[str, float]:
        """The settings that turn a reward into a cost, or a cost into a reward."""
        raise NotImplementedError

    def _actions(
        self, observations: np.ndarray, masks: Any, explores: bool, fed: dict[str, Any]
    ) -> np.ndarray:
        reward = self._world.reward
        # Whatever `warm_up_steps` is, random actions go on until there is a reward to plan for.
        is_early = self._steps < self.warm_up_steps or reward.is_untrained
        is_warming = explores and self.is_training and is_early
        # A run may test its agent before the first fit, when every path pays alike.
        if not is_warming and self.planned_steps is None and not (self.is_testing and self._steps):
            reward.check_trained()
        try:
            return self.acting(observations, masks, explores, is_warming, None, fed)
        except NonFiniteError as error:
            raise no_path_error(self.observations(observations)) from error

    def _init_parts(self) -> None:
        super()._init_parts()
        self._follow_world()

    def _follow_world(self) -> None:
        """Builds the planner and the calls of `act`, unless they are those of the present world."""
        if self._built_for is not self._world:
            with self.workspace.active():
                self.planner = self.make_planner()
                self.acting.trace()
            for name in filter(self.config.__contains__, self.planner.SETTINGS):
                self.parameters.to_tf_ph(name, self.settings.placeholders[name])
            self._built_for = self._world
