"""Several models as one."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.model import DynamicsModel, TrainableDynamicsModel
from baconian.common.checks import typechecked, whole_number
from baconian.common.error import InappropriateParameterSetting, WrongTypeError
from baconian.common.samples import Samples
from baconian.common.state import Parts
from baconian.core.env import EnvSpec
from baconian.tf import draws

_KEYS_APART = 2**24


class ModelEnsemble(DynamicsModel, TrainableDynamicsModel):
    """`model` is a list of models, or one model, which is joined by copies up to `n_models`.

    `step` gives a "random" member's prediction, or their "mean".
    """

    @typechecked
    def __init__(
        self,
        model: DynamicsModel | Sequence[DynamicsModel],
        n_models: int = 1,
        prediction_type: Literal["random", "mean"] = "random",
        env_spec: EnvSpec | None = None,
        name: str = "dynamics_model",
    ) -> None:
        if isinstance(model, DynamicsModel):
            numbers = range(1, whole_number("n_models", n_models, minimum=1))
            model = [model, *(model.make_copy(name=f"{model.name}_{n}") for n in numbers)]
        if not model:
            raise InappropriateParameterSetting("An ensemble needs at least one model.")
        env_spec = env_spec or model[0].env_spec
        spaces = (env_spec.obs_space, env_spec.action_space)
        if any((m.env_spec.obs_space, m.env_spec.action_space) != spaces for m in model):
            raise WrongTypeError(f"Every model of the ensemble must have {env_spec}.")
        if any(member.members > 1 for member in model):
            raise WrongTypeError("A member of an ensemble cannot be an ensemble itself.")
        super().__init__(env_spec, name=name)
        self.model, self.members, self.prediction_type = list(model), len(model), prediction_type

    def __len__(self) -> int:
        return len(self.model)

    def __getitem__(self, index: int) -> DynamicsModel:
        return self.model[index]

    @property
    def learns(self) -> bool:
        return any(member.learns for member in self.model)

    def make_ready(self) -> None:
        for member in self.model:  # One that is blank must not cost the others their values.
            member.make_ready()
        super().make_ready()

    def make_copy(self, **kwargs: Any) -> Self:
        name = kwargs.get("name", f"{self.name}_copy")
        members = [member.make_copy(name=f"{name}_{i}") for i, member in enumerate(self.model)]
        return super().make_copy(**{"model": members, **kwargs})

    def mean(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return tf.add_n([member.next_states(states, actions) for member in self.model]) / len(self)

    def sample(self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        keys = [draws.shifted(key, index * _KEYS_APART % 2**31) for index in range(len(self))]
        blocks = zip(tf.split(states, len(self)), tf.split(actions, len(self)), keys, strict=True)
        return tf.concat([m.next_states(*b) for m, b in zip(self.model, blocks, strict=True)], 0)

    def train(self, batch_data: Samples, **kwargs: Any) -> dict[str, Any]:
        """Fits each member to the same data, and gives its results as `model_<index>`."""
        return {
            f"model_{index}": member.train(batch_data=batch_data, **kwargs)
            for index, member in enumerate(self.model)
            if isinstance(member, TrainableDynamicsModel)
        }

    def declare_state(self) -> Parts:
        members = {f"model_{index}": member for index, member in enumerate(self.model)}
        return {**super().declare_state(), **members}

    def _init_values(self) -> None:
        for member in self.model:
            member.init()

    def _state_transit(self, state: np.ndarray, action: Any, **kwargs: Any) -> Any:
        predictions = [member._state_transit(state, action, **kwargs) for member in self.model]
        if self.prediction_type == "mean":
            return np.mean(predictions, axis=0)
        return predictions[self._step_draws.rng.integers(len(self))]
