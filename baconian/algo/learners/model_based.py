"""What the algorithms with a model share: keeping real steps, and fitting the model to them."""

import inspect
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from baconian.algo.algo import Algo, Config
from baconian.algo.dynamics import (
    DynamicsEnvWrapper,
    DynamicsModel,
    RewardFunc,
    TerminalFunc,
    TrainableDynamicsModel,
)
from baconian.algo.dynamics.defaults import default_reward, default_terminal, exact_task
from baconian.algo.dynamics.step_func import StepFunction
from baconian.algo.dynamics.world import World
from baconian.algo.memory.kept_steps import KeptSteps
from baconian.common.sample_data import TransitionData
from baconian.common.samples import Samples, separate_runs
from baconian.common.state import Attributes, Parts, Role
from baconian.config.dict_config import DictConfig, construct_dict_config
from baconian.core.env import Env, EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.envs.borrowing import around, for_evaluation
from baconian.envs.sampler import RandomActor, Sampler
from baconian.tf.placeholder_input import MultiPlaceholderInput
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable

Reward = RewardFunc | StepFunction | None
Terminal = TerminalFunc | StepFunction | None


class ModelBasedAlgo(Algo, MultiPlaceholderInput):
    """`dynamics_env` is the model as an environment, and `memory` holds the real steps.

    A reward or terminal function that is not given is that of the model's `TensorEnv` or of the
    setting `task`, or else learned. With a reward alone, only such a task ends an episode.
    """

    template = "model-based"

    def __init__(
        self,
        env_spec: EnvSpec,
        dynamics_model: DynamicsModel,
        name: str = "model_based_algo",
        *,
        config_or_config_dict: Config | None = None,
        reward_func: Reward = None,
        terminal_func: Terminal = None,
    ) -> None:
        given = {} if config_or_config_dict is None else config_or_config_dict
        self.config = config = construct_dict_config(given, self)
        self.check_actions(env_spec)
        dynamics_model.env_spec.check_fits(env_spec, f"The model {dynamics_model.name}", name)
        super().__init__(env_spec, name)
        self.dynamics_model = dynamics_model
        task = exact_task(dynamics_model, config)
        if terminal_func is None and (reward_func is None or task):
            terminal_func = default_terminal(env_spec, config, name, task)
        self.dynamics_env = DynamicsEnvWrapper(
            dynamics_model,
            f"{dynamics_model.name}_env",
            reward_func=default_reward(env_spec, config, name, task)
            if reward_func is None
            else reward_func,
            terminal_func=terminal_func,
        )
        self._kept = KeptSteps(env_spec)
        self._steps = self._steps_at_fit = 0
        self._has_been_fitted = False
        parameters = ParametersWithTensorflowVariable(
            [], {}, f"{name}_parameters", source_config=config, variable_role=Role.LEARNER
        )
        MultiPlaceholderInput.__init__(self, [], parameters)

    @classmethod
    def functions_for(
        cls, model: DynamicsModel, config: DictConfig, name: str, reward: Reward, terminal: Terminal
    ) -> dict[str, Any]:
        """The constructor's keywords in a run, where a reward alone leaves the default ends."""
        if reward is not None and terminal is None:
            terminal = default_terminal(model.env_spec, config, name, exact_task(model, config))
        return {} if terminal is None else {"reward_func": reward, "terminal_func": terminal}

    @register_counter_info_to_status_decorator(1, "init", under_status="INITED")
    def init(self, source_obj: Self | None = None) -> None:
        """A part that already has values keeps them."""
        self.parameters.init()
        self._init_parts()
        if source_obj is not None:
            self.copy_from(source_obj)
        super().init()

    @property
    def memory(self) -> TransitionData:
        """The real steps that it keeps. Change none in place, as checkpoints share them."""
        return self._kept.steps

    @property
    def warm_up_steps(self) -> float:
        """The actions in training are random until it has been given this many steps."""
        steps = self.setting("warm_up_steps")
        if steps is None:
            return math.inf
        return 0 if self._has_been_fitted and not self._steps_at_fit else steps  # when fine-tuning

    def set_terminal_reward_function_for_dynamics_env(
        self, terminal_func: Terminal, reward_func: RewardFunc | StepFunction
    ) -> None:
        self.dynamics_env.set_terminal_reward_func(terminal_func, reward_func)
        if self.get_status()["status"] != "CREATED":
            self._init_parts()

    def append_to_memory(self, samples: Samples) -> None:
        runs = separate_runs(samples)
        for steps in runs:
            steps.check_finite()
        for steps in runs:
            self._kept.add(steps)
            self._steps += len(steps)
        if len(self.memory) > 2 * self.setting("memory_size"):
            self._forget_oldest()

    @register_counter_info_to_status_decorator(1, "test_counter", under_status="TEST")
    def test(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return Algo.test(self)  # An `ActingAlgo` would count it a second time.

    @record_return_decorator(which_recorder="self")
    def test_dynamics(self, env: Env, sample_count: int) -> dict[str, float]:
        """The matrix 1-norm and 2-norm of the one-step errors, under random actions.

        They are taken as a test's are, so a training episode goes on undisturbed.
        """
        with self.looking():
            seed = int(self.acting_keys.next_key().astype(np.int64).sum())
        with for_evaluation(around(env)) as envs:
            if self.env_spec.has_masks and not envs.env_spec.has_masks:
                envs.read_as(self.env_spec)
            envs.seed(seed)
            steps = Sampler.sample(envs, RandomActor(envs.env_spec, seed), sample_count)
        predicted = self.dynamics_model.predict(steps("state_set"), steps("action_set"))
        errors = predicted - steps("new_state_set").reshape(predicted.shape)
        return {f"dynamics_test_l{n}_error": float(np.linalg.norm(errors, n)) for n in (1, 2)}

    save = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.save)
    load = record_return_decorator(which_recorder="self")(MultiPlaceholderInput.load)

    def constructor_arguments(self) -> dict[str, Any]:
        funcs = {"reward_func": self._world.reward, "terminal_func": self._world.terminal}
        takes = inspect.signature(type(self).__init__).parameters
        return super().constructor_arguments() | {k: f for k, f in funcs.items() if k in takes}

    def declare_state(self) -> Parts:
        return {
            **super().declare_state(),
            **self._world.declare_state(),
            "fits": Attributes(self, Role.MODEL, "_has_been_fitted"),
            "dynamics_env": self.dynamics_env,
            "memory/steps": self._kept,
            "progress": Attributes(self, Role.PROGRESS, "_steps", "_steps_at_fit"),
        }

    # What a subclass builds with.

    @property
    def _world(self) -> World:
        return self.dynamics_env.world

    def _init_parts(self) -> None:
        """Makes the parts ready, and builds all that depends on the reward and the ends."""
        self.dynamics_env.init()

    def _fit(self, batch_data: Samples | None, prefix: str) -> dict[str, float]:
        """Fits all that learns to `batch_data`, or else to the memory.

        First it measures the model on the steps since its last fit, which it has never seen.
        """
        if batch_data is None:
            self._forget_oldest()
        data = self.memory if batch_data is None else batch_data
        unseen = data if batch_data is not None else self.memory.take(self._unseen_rows())
        world, updates = self._world, round(self.setting("dynamics_model_train_iter"))
        logs = world.model.evaluate(unseen, self.setting("error_horizon")) if len(unseen) else {}
        if isinstance(world.model, TrainableDynamicsModel):
            logs |= prefixed(prefix, world.model.train(batch_data=data, train_iter=updates))
        logs |= prefixed("reward", world.reward.train(data, updates))
        logs |= prefixed("terminal", world.terminal.train(data, updates))
        self._steps_at_fit, self._has_been_fitted = self._steps, True
        return logs

    def _forget_oldest(self) -> None:
        """Steps make room only for newer ones, and only once a fit has seen them."""
        if new_steps := self._steps - self._steps_at_fit:
            unseen = new_steps if self._world.learns else 0
            self._kept.keep_newest(max(round(self.setting("memory_size")), unseen))

    def _unseen_rows(self) -> slice:
        return slice(max(len(self.memory) - (self._steps - self._steps_at_fit), 0), None)


def prefixed(prefix: str, logs: Mapping[str, Any] | None) -> dict[str, Any]:
    """`logs` as `<prefix>_<key>`, with nested dicts flattened."""
    flat: dict[str, Any] = {}
    for key, value in (logs or {}).items():
        name = f"{prefix}_{key}"
        flat |= prefixed(name, value) if isinstance(value, Mapping) else {name: value}
    return flat
