"""Models whose networks predict the change of state."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics.model import GlobalDynamicsModel, TrainableDynamicsModel
from baconian.algo.dynamics.regressor import Fitting, Regressor, standard_scale
from baconian.algo.dynamics.steps import StepRows
from baconian.common.checks import typechecked, whole_number
from baconian.common.error import InappropriateParameterSetting
from baconian.common.samples import Samples
from baconian.common.scalers import DataScaler, IdenticalDataScaler
from baconian.common.state import Parts
from baconian.core.env import EnvSpec
from baconian.core.recorder import record_return_decorator
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf import draws
from baconian.tf.calls import GraphCall
from baconian.tf.mlp import MLPConfig, make_mlp_config
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.workspace import Session, default_session


class _NetworkModel(GlobalDynamicsModel, TrainableDynamicsModel):
    _regressor: Regressor

    @record_return_decorator(which_recorder="self")
    @register_counter_info_to_status_decorator(1, "train_counter", under_status="TRAIN")
    def train(
        self, batch_data: Samples, train_iter: int = 2000, sess: Session | None = None
    ) -> dict[str, float]:
        """Makes up to `train_iter` updates, going on from the present weights."""
        fewest = self._regressor.fitting.fewest_rows
        steps = StepRows.to_fit(batch_data, self.env_spec, self.name, fewest)
        self.set_status("TRAIN")
        with default_session(sess):
            self._rescale(steps)
            rate = self.parameters.value_of("learning_rate")
            return self._regressor.fit(
                steps.inputs, steps.changes, train_iter, rate, self._draws.rng
            )

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "regressor": self._regressor}

    def _adopt(self, regressor: Regressor) -> None:
        self.bytes_per_row = regressor.network.bytes_per_row
        self._regressor = regressor
        rate = {"learning_rate": regressor.fitting.learning_rate}
        self.parameters = ParametersWithTensorflowVariable(
            regressor.variables, rate, f"{self.name}_parameters"
        )

    def _init_values(self) -> None:
        super()._init_values()
        self._regressor.init()

    def _build_calls(self) -> None:
        super()._build_calls()
        self._regressor.build_calls()

    def _rescale(self, steps: StepRows) -> None:
        targets = standard_scale(steps.changes, is_target=True)
        self._regressor.set_scales(standard_scale(steps.inputs), targets)


class ContinuousMLPGlobalDynamicsModel(_NetworkModel):
    """One network, fitted by squared error. Its last layer has a unit for each entry of the state.

    By default it trains on all the data at once, and only the given scalers scale. `fitting`
    changes the first, but for its rate, and `standardise` scales by the data's own moments.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name_scope: str,
        name: str,
        mlp_config: MLPConfig,
        learning_rate: float,
        state_input_scaler: DataScaler | None = None,
        action_input_scaler: DataScaler | None = None,
        output_delta_state_scaler: DataScaler | None = None,
        init_state: Any = None,
        *,
        fitting: Fitting | None = None,
        standardise: bool = False,
    ) -> None:
        given = (state_input_scaler, action_input_scaler, output_delta_state_scaler)
        super().__init__(env_spec, None, init_state, name, *given)
        self.name_scope, self.mlp_config = name_scope, mlp_config
        self.output_delta_state_scaler = output_delta_state_scaler
        self._standardises = standardise
        if standardise and any(given):
            raise InappropriateParameterSetting("Give scalers or standardise=True, not both.")
        widths = (env_spec.flat_obs_dim, env_spec.flat_action_dim, env_spec.flat_obs_dim)
        self._scalers = [s or IdenticalDataScaler(n) for s, n in zip(given, widths, strict=True)]
        if (dims := tuple(scaler.data_dims for scaler in self._scalers)) != widths:
            raise InappropriateParameterSetting(f"The scalers have dims {dims}, not {widths}.")

        fitting = fitting or Fitting(batch_size=None, held_out=0.0)
        fitting = dataclasses.replace(fitting, learning_rate=learning_rate)
        with self.workspace.active(), tf.compat.v1.variable_scope(name_scope):
            self._adopt(Regressor(self._input_width, mlp_config, "squared", fitting))
            if (units := self._regressor.network.widths[-1]) != widths[0]:
                raise InappropriateParameterSetting(
                    f"The last layer of {name} has {units} units, where {widths[0]} are needed."
                )

    step = register_counter_info_to_status_decorator(1, "step")(_NetworkModel.step)

    def mean(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        return self._clipped(states + self._regressor(self._inputs(states, actions))[0])

    def make_copy(self, **kwargs: Any) -> Self:
        arguments = self.constructor_arguments()
        scalers = {k: copy.deepcopy(v) for k, v in arguments.items() if isinstance(v, DataScaler)}
        return super().make_copy(**scalers | kwargs)

    def declare_state(self) -> Parts:
        roles = ("state_scaler", "action_scaler", "change_scaler")
        return {**super().declare_state(), **dict(zip(roles, self._scalers, strict=True))}

    def _init_values(self) -> None:
        super()._init_values()
        self._apply_scalers()

    def _rescale(self, steps: StepRows) -> None:
        if self._standardises:
            super()._rescale(steps)
            return
        columns = (steps.states, steps.flat_actions, steps.changes)
        for scaler, rows in zip(self._scalers, columns, strict=True):
            scaler.update_scaler(rows)
            scaler.process(rows)  # A batch scaler fits itself here.
        self._apply_scalers()

    def _apply_scalers(self) -> None:
        states, actions, changes = (scaler.mean_and_divisor() for scaler in self._scalers)
        mean, divisor = np.concatenate([states, actions], axis=2)
        self._regressor.set_scales((mean, divisor), changes)


class ProbabilisticEnsembleModel(_NetworkModel):
    """Bootstrapped networks that each give a Gaussian (Chua et al., 2018).

    Of the `size` that train, the `elites` with the lowest held-out error are the `members`.
    """

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        name: str = "ensemble_model",
        hidden_sizes: Sequence[int] = (64, 64),
        activation: str = "silu",
        size: int = 5,
        elites: int | None = None,
        weight_decay: float = 1e-5,
        fitting: Fitting | None = None,
    ) -> None:
        super().__init__(env_spec, name=name)
        size = whole_number("size", size, minimum=1)
        self.members = whole_number("elites", size if elites is None else elites, minimum=1)
        if self.members > size:
            raise InappropriateParameterSetting(
                f"An ensemble of {size} cannot have {elites} elites."
            )
        fitting = fitting or Fitting()
        if self.members < size and not fitting.held_out:
            raise InappropriateParameterSetting(
                "Elites are chosen on held-out data: hold some out."
            )
        layers = model_layers(hidden_sizes, 2 * env_spec.flat_obs_dim, activation, weight_decay)
        with self.workspace.active(), tf.compat.v1.variable_scope(name):
            self._adopt(Regressor(self._input_width, layers, "gaussian", fitting, size, elites))
            inputs = self.input_placeholders()
            changes, deviations = self._regressor(self._inputs(*inputs))
            self._members_call = GraphCall(inputs, [inputs[0] + changes, deviations])

    def mean(self, states: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        changes, _ = self._regressor(self._inputs(states, actions))
        return self._clipped(states + tf.reduce_mean(changes, axis=0))

    def sample(self, states: tf.Tensor, actions: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        blocks = tf.reshape(self._inputs(states, actions), [self.members, -1, self._input_width])
        changes, deviations = self._regressor(blocks)
        changes += deviations * draws.planning_normal(tf.shape(changes), key)
        return self._clipped(states + tf.reshape(changes, tf.shape(states)))

    def predict_members(self, states: Any, actions: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each member's mean and deviation of the next states, both [members, B, O]."""
        means, deviations = self._members_call(*self._as_rows(states, actions))
        return means, deviations


def model_layers(
    hidden_sizes: Sequence[int], outputs: int, activation: str, weight_decay: float
) -> MLPConfig:
    layers = make_mlp_config(hidden_sizes, outputs, activation, output_gain=0.1)
    return [{**layer, "L2_NORM": weight_decay} for layer in layers]
