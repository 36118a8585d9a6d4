"""Dyna: a model-free algorithm that also learns from steps that a model imagines."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Algo, Config, SamplingPlan
from baconian.algo.dynamics import DynamicsModel
from baconian.algo.dynamics.defaults import default_model
from baconian.algo.learners.acting import Sight
from baconian.algo.learners.default_learner import default_learner
from baconian.algo.learners.imagination import Imagination, RealStates
from baconian.algo.learners.model_based import ModelBasedAlgo, Reward, Terminal, prefixed
from baconian.algo.learners.replay_algo import ReplayAlgo
from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.common.sample_data import TransitionData
from baconian.common.samples import Samples
from baconian.common.seeding import RandomStream
from baconian.common.state import Parts, is_blank
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.envs.tensor.env import TensorEnv

__all__ = ["Dyna"]

_FITTING, _LEARNING = "state_dynamics_training", "state_agent_training"
_MASK_LENDERS = 1024  # real states, among which an imagined one finds its nearest


class Dyna(ModelBasedAlgo):
    """Dyna (Sutton, 1990). A subclass says in `_improve` how `model_free_algo` learns."""

    template = "dyna"

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        dynamics_model: DynamicsModel,
        model_free_algo: Algo,
        config_or_config_dict: Config,
        name: str = "sample_with_dynamics",
        *,
        reward_func: Reward = None,
        terminal_func: Terminal = None,
    ) -> None:
        model_free_algo.env_spec.check_fits(env_spec, model_free_algo.name, name)
        heeds_masks = model_free_algo.env_spec.has_masks and model_free_algo.takes_masks()
        if heeds_masks != env_spec.has_masks:
            raise InappropriateParameterSetting(
                f"Only one of {name} and {model_free_algo.name} takes action masks. Build both "
                "with one env_spec, and let the learner's predict take action_mask."
            )
        if model_free_algo.exchange.workers > 1:
            raise InappropriateParameterSetting(
                f"The learner of {name} cannot have workers. To spread the environments, set "
                "env_workers or ray_address."
            )
        self.model_free_algo: Any = model_free_algo
        self._imaginations: dict[bool, Imagination] = {}
        super().__init__(
            env_spec,
            dynamics_model,
            name,
            config_or_config_dict=config_or_config_dict,
            reward_func=reward_func,
            terminal_func=terminal_func,
        )
        self.share_looks_with(model_free_algo)
        self._draws = RandomStream(self.workspace.scope.seed_for("exploring", name))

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
        super().check_actions(env_spec)
        name = name or str(cls.template).replace("-", "_")
        model = default_model(env_spec, config, name, task)
        functions = cls.functions_for(model, config, name, reward_func, terminal_func)
        learner = default_learner(env_spec, config, name)
        return cls(env_spec, model, learner, config, name, **functions)

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """That of `model_free_algo`, whose `observations` scale the states."""
        return self.model_free_algo.act(sight, key)

    def learn(self, *batch: Any) -> Any:
        """That of `model_free_algo`, which takes real and imagined steps alike."""
        return self.model_free_algo.learn(*batch)

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        every = self.config("train_every")
        first = max(self.config("warm_up_steps"), self._fewest_real_steps())
        uses_up = (
            self._shares_real_steps and not self.model_free_algo.sampling_plan(1).keeps_samples
        )
        return SamplingPlan(every, num_envs, first, keeps_samples=not uses_up)

    def predict(self, obs: Any, action_mask: Any = None, **kwargs: Any) -> Any:
        """The action of `model_free_algo`, or during the warm-up a random one."""
        self._status.update_info("predict_counter", 1)
        observations, is_single = self.env_spec.obs_space.as_batch(obs)
        masks = self.env_spec.masks_for(observations, action_mask)
        is_warming = self.is_training and self._steps < self.warm_up_steps
        if kwargs.get("deterministic") or not is_warming:
            options = {} if masks is None else {"action_mask": masks}
            return self.model_free_algo.predict(obs, **kwargs, **options)
        actions = self.env_spec.choices.sample(len(observations), self._draws.rng, masks)
        is_plain = self.model_free_algo.predicts_plain_actions and not kwargs.get("batch_flag")
        return actions[0].tolist() if is_single and is_plain else actions

    @property
    def memory_size(self) -> int:
        return self.model_free_algo.memory_size

    def act_in_graph(
        self, numbers: tf.Tensor, memory: tf.Tensor, allowed: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        masks = () if allowed is None else (allowed,)
        return self.model_free_algo.act_in_graph(numbers, memory, *masks)

    def append_to_memory(self, samples: Samples) -> None:
        super().append_to_memory(samples)
        if self._shares_real_steps:
            self.model_free_algo.append_to_memory(samples)

    @record_return_decorator(which_recorder="self")
    @register_counter_info_to_status_decorator(1, "train_counter", under_status="TRAIN")
    def train(
        self, *, batch_data: Samples | None = None, state: str | None = None, **_: Any
    ) -> dict[str, float]:
        """Fits the model and trains `model_free_algo`, on `batch_data` or on what is stored.

        A `state` of "state_dynamics_training" or "state_agent_training" picks one of the two.
        Without it, the model waits until `model_train_every` steps are new.
        """
        if state not in (None, _FITTING, _LEARNING):
            raise InappropriateParameterSetting(
                f"state must be {_FITTING!r} or {_LEARNING!r}, not {state!r}."
            )
        super().train()
        learner = self.model_free_algo
        logs: dict[str, float] = {}
        is_due = not self._steps_at_fit or batch_data is not None
        is_due |= self._steps - self._steps_at_fit >= self.setting("model_train_every")
        if state == _FITTING or (state is None and is_due):
            logs |= self._fit(batch_data, self.dynamics_model.name)
            self._status.update_info("dyanmics_train_counter", 1)  # as the record files spell it
        if state != _FITTING:
            learner.planned_steps = self._learner_steps()
            results = self._improve() if batch_data is None else self._teach(batch_data.get_copy())
            logs |= prefixed(learner.name, results)
            self._status.update_info("mode_free_algo_dyanmics_train_counter", 1)
        return logs

    def answers(self) -> dict[str, Any]:
        return self.model_free_algo.answers()

    def set_status(self, val: str) -> None:
        super().set_status(val)
        if val in ("TRAIN", "TEST"):
            self.model_free_algo.set_status(val)

    def prepare_to_train(self) -> None:
        last = self.config.config_dict.get("final_rollout_length") or 0
        sizes = (self.config("rollouts"), max(self.config("rollout_length"), last))
        self._world.check_rollouts_fit(*sizes, "Imagining", "rollouts or their length")
        self.model_free_algo.prepare_to_train()

    def seed_testing(self, seed: int) -> None:
        super().seed_testing(seed)
        self.model_free_algo.seed_testing(seed)

    def reset(self, env_indices: Sequence[int] | None = None) -> None:
        self.model_free_algo.reset(env_indices)

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "draws": self._draws, "learner": self.model_free_algo}

    @classmethod
    def check_actions(cls, env_spec: EnvSpec) -> None:
        """A learner that is given has checked them itself, and may take more kinds than ours."""

    def _improve(self) -> dict[str, float]:
        """Updates on real steps, then on imagined ones, which are shared among the updates."""
        logs = self._teach(None)
        if updates := round(self.setting("imagined_train_iter")):
            steps = self._imagined()
            shares = np.array_split(
                self._draws.rng.permutation(len(steps)), min(updates, len(steps))
            )
            results = [self._teach(steps.take(rows), updates=1) for rows in shares]
            logs |= prefixed("imagined", results[-1])
        return logs

    def _teach(self, data: Samples | None, updates: int | None = None) -> dict[str, float]:
        updates = updates or round(self.setting("model_free_algo_train_iter"))
        return self.model_free_algo.train(data, train_iter=updates)

    def _imagined(self) -> TransitionData:
        """`rollouts` of the learner's own exploring, from states that it has really been in."""
        count = math.ceil(self.setting("rollouts") / self.dynamics_model.members)
        starts = self._real_states(count * self.dynamics_model.members, self._draws.rng)
        return self._imagine(starts, self._new_seed(), explores=True)

    def _imagine(self, starts: RealStates, seed: int, explores: bool) -> TransitionData:
        lenders = starts
        if self.env_spec.has_masks:
            lenders = self._real_states(_MASK_LENDERS, np.random.default_rng(seed))
        return self._imagination(explores)(starts, lenders, self._rollout_length(), seed)

    def _imagination(self, explores: bool) -> Imagination:
        """It is built again if the reward or the ends have been replaced."""
        built = self._imaginations.get(explores)
        if built is None or built.world is not self._world:
            built = Imagination(self._world, self.model_free_algo, explores)
            self._imaginations[explores] = built
        return built

    def _rollout_length(self) -> int:
        return round(self.setting("rollout_length"))

    def _real_states(self, count: int, rng: np.random.Generator) -> RealStates:
        """Drawn from the memory, or while that is empty, from the space."""
        masks = np.ones((count, self.env_spec.mask_size), bool)
        if not len(self.memory):
            return RealStates(self.env_spec.obs_space.sample_batch(count, rng), masks)
        rows = rng.integers(len(self.memory), size=count)
        if self.env_spec.has_masks:
            masks = self.memory("mask_set")[rows]
        return RealStates(self.memory.state_set[rows], masks)

    def _new_seed(self) -> int:
        return int(self._draws.rng.integers(2**62))

    @property
    def _shares_real_steps(self) -> bool:
        return True

    def _fewest_real_steps(self) -> int:
        return self.model_free_algo.sampling_plan(1).start_train_after

    def _learner_steps(self) -> int | None:
        """The steps that the learner will store in the whole run, for its schedules."""
        return self.planned_steps

    def _init_parts(self) -> None:
        super()._init_parts()
        learner = self.model_free_algo
        is_new = self.get_status()["status"] == learner.get_status()["status"] == "CREATED"
        if is_new or is_blank(learner):
            learner.init()
        self._imagination(explores=True)
        if isinstance(learner, ReplayAlgo) and "imagined_train_iter" in self.config:
            if self.config("imagined_train_iter"):
                learner.learner.check_takes_rows()
            learner.learner.update.prepare_for_given_rows()
