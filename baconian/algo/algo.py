"""What every algorithm offers."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.common.checks import whole_number
from baconian.common.error import InappropriateParameterSetting, UsageError
from baconian.common.precision import check_actions_resolved
from baconian.common.sample_data import TrajectoryData, TransitionData
from baconian.common.samples import Samples
from baconian.common.seeding import KeyStream, derive_seed
from baconian.common.state import Attributes, Parts, Role, restore, take_snapshot, walk
from baconian.config.action_kinds import check_action_space
from baconian.config.dict_config import DictConfig
from baconian.config.template import load_template
from baconian.core.basic import Basic
from baconian.core.blueprint import Rebuildable
from baconian.core.data_set import DataSet
from baconian.core.env import EnvSpec
from baconian.core.per_asker import StreamPerAsker
from baconian.core.recorder import Recorder
from baconian.envs.vector import VectorEnv
from baconian.tf.exchange import Exchange
from baconian.tf.workspace import current_workspace

__all__ = ["Algo", "SamplingPlan"]

Config = DictConfig | Mapping[str, Any]


@dataclass(frozen=True)
class SamplingPlan:
    """How a run alternates sampling and training, in steps over all environments.

    The counts are rounded up so that every environment takes as many steps.
    """

    train_every: int
    store_every: int
    """The most steps that are sampled before `append_to_memory` gets them."""
    start_train_after: int = 0
    takes_steps: bool = True
    """False for learning from fixed data, where the steps are only counted."""
    keeps_samples: bool = False
    """If `train` leaves its samples stored, the run makes up the calls that rounding would lose."""

    @classmethod
    def without_steps(cls, updates: int) -> Self:
        """For calls of that many `updates`. Each comes as their count begins, so none is missed."""
        return cls(updates, store_every=1, start_train_after=1, takes_steps=False)


class Algo(Basic, Rebuildable):
    """The base of the algorithms.

    To run from a spec, a subclass names its `template` and implements `from_config`,
    `predict`, `append_to_memory` and `train`.
    """

    STATUS_LIST = ("CREATED", "INITED", "TRAIN", "TEST")
    INIT_STATUS = "CREATED"

    parameters: Any = None
    config: DictConfig
    data_set: DataSet | None = None
    """What its setting `data` names, if anything."""
    is_on_policy = False
    """Whether it learns only from samples of its present policy."""
    predicts_plain_actions = False
    """Whether `predict` gives one observation's action as Python numbers, and not as a batch."""

    def __init__(
        self, env_spec: EnvSpec, name: str = "algo", warm_up_trajectories_number: int = 0
    ) -> None:
        super().__init__(name)
        check_actions_resolved(env_spec.action_space)
        self.env_spec = env_spec
        self.warm_up_trajectories_number = whole_number(
            "warm_up_trajectories_number", warm_up_trajectories_number, minimum=0
        )
        self.recorder = Recorder(default_obj=self)
        self.workspace = current_workspace()
        self.planned_steps: int | None = None
        """The length of the run that schedules spread over. The first experiment sets it."""
        self.last_step: int | None = None  # of the present stretch, for the checks of memory
        self.exchange = Exchange()
        """A data-parallel algorithm gives this several workers, and a run then starts them."""
        seed_for = self.workspace.scope.seed_for
        self.update_keys = KeyStream(seed_for("updates", name))
        self._keys = StreamPerAsker(
            self, KeyStream, seed_for("acting", name), seed_for("testing", name)
        )

    @classmethod
    def from_config(cls, env_spec: EnvSpec, config: DictConfig) -> Self:
        """The algorithm with its default networks."""
        raise InappropriateParameterSetting(f"{cls.__name__} needs from_config to run from a spec.")

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        """By default, train after every step."""
        return SamplingPlan(train_every=num_envs, store_every=num_envs)

    @property
    def acting_keys(self) -> KeyStream:
        """The stream to act from. Testing has its own, so it never changes what training does."""
        return self._keys.present

    def seed_testing(self, seed: int) -> None:
        self._keys.seed_testing(derive_seed(seed, "testing"))

    @contextlib.contextmanager
    def testing_from(self, seed: int) -> Iterator[None]:
        """Seeds the tests in the block. What `predict` draws after it goes on from before it."""
        parts = {path: slot for path, slot in walk(self.declare_state()) if is_of_testing(path)}
        before = copy.deepcopy(take_snapshot(parts))
        self.seed_testing(seed)
        try:
            yield
        finally:
            parts = {path: slot for path, slot in walk(self.declare_state()) if path in before}
            restore(parts, before)

    def init(self) -> None:
        self.set_status("INITED")

    def meet_task(self, envs: VectorEnv) -> None:
        """An experiment shows it the training environments, before `prepare_to_train`."""

    def prepare_to_train(self) -> None:
        """Called before an experiment writes anything, to raise if training could not go on."""

    def warm_up(self, trajectory_data: TrajectoryData) -> None:
        """Receives `warm_up_trajectories_number` episodes before training starts."""

    def train(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        self.set_status("TRAIN")
        return {}

    def test(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        self.set_status("TEST")
        return {}

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """`predict(obs, batch_flag=False, deterministic=False)`: an action for each observation."""
        raise NotImplementedError

    def predict_packed(
        self, observations: np.ndarray, masks: np.ndarray | None, deterministic: bool = True
    ) -> np.ndarray:
        """`predict` from one packed batch to another. It is given `masks` only if there are any."""
        options = {} if masks is None else {"action_mask": masks}
        actions = self.predict(
            observations, batch_flag=True, deterministic=deterministic, **options
        )
        return self.env_spec.action_space.as_batch(actions)[0]

    @property
    def memory_size(self) -> int:
        """How many numbers `act_in_graph` carries from one step of an episode to the next."""
        return 0

    def act_in_graph(self, numbers: tf.Tensor, memory: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The greedy actions [B, A] and the next memory, as a graph that can be exported.

        `numbers` [B, S] are raw observations, as floats from `Space.to_numbers`, and actions are in
        that form too. The `memory` [B, memory_size] is zeros as an episode begins.
        """
        raise UsageError(f"{type(self).__name__} needs an act_in_graph method to be exported.")

    def answers(self) -> dict[str, Callable[[np.ndarray, Any], np.ndarray]]:
        """Those of the handle's questions that it can answer, in the environment's own units.

        Each takes packed observations. "value" and "action_probabilities" take their masks too,
        and "q_values" the actions. Either may be None.
        """
        return {}

    def losses_on(self, steps: TransitionData) -> dict[str, float]:
        """Those of its losses that it can measure on `steps`, without learning from them."""
        return {}

    def append_to_memory(self, samples: Samples) -> None:
        raise NotImplementedError

    def reset(self, env_indices: Sequence[int] | None = None) -> None:
        """Called as episodes begin in these environments, or all, for an algorithm with memory.

        The status says whether they are the training or the test environments.
        """

    @classmethod
    def check_actions(cls, env_spec: EnvSpec) -> None:
        kinds = load_template(cls.template or "").actions
        check_action_space(cls.__name__, kinds, env_spec.action_space)

    @classmethod
    def takes_masks(cls) -> bool:
        """Whether `predict` names the argument `action_mask`."""
        return "action_mask" in inspect.signature(cls.predict).parameters

    def setting(self, key: str) -> Any:
        """Its present value, which a schedule may decide."""
        return self.parameters.value_of(key)

    def declare_state(self) -> Parts:
        parameters = {} if self.parameters is None else {"parameters": self.parameters}
        return {
            **super().declare_state(),
            **parameters,
            "plan": Attributes(self, Role.PROGRESS, "planned_steps"),
            "update_keys": self.update_keys,
            **self._keys.declared_as("keys"),
        }


def is_of_testing(path: str) -> bool:
    """Whether a slot's path names state that only tests and looks use."""
    return any(name.startswith("testing_") for name in path.split("/"))
