"""Policies by the linear-quadratic regulator, and by its iterated form for any model."""

from typing import Any

import numpy as np
import tensorflow as tf

from baconian.algo.dynamics import (
    DynamicsEnvWrapper,
    QuadraticCostFunc,
    RewardFunc,
)
from baconian.algo.dynamics.linear import LinearModel
from baconian.algo.dynamics.world import World
from baconian.algo.encoders.episode_memory import EpisodeMemory
from baconian.algo.planning.descent import PathDescent
from baconian.algo.planning.planner import no_path_error
from baconian.algo.planning.riccati import feedback_laws
from baconian.algo.policy.policy import DeterministicPolicy
from baconian.common.checks import all_finite, typechecked, whole_number
from baconian.common.error import InappropriateParameterSetting
from baconian.config.action_kinds import check_action_space
from baconian.core.blueprint import Rebuildable
from baconian.core.env import EnvSpec
from baconian.core.parameters import Parameters
from baconian.tf.calls import GraphCall, on_arrays

_CONTINUOUS = ("bounded", "unbounded")


class LQRPolicy(DeterministicPolicy, Rebuildable):
    """The exact feedback law over `T` steps, for linear `dynamics` as they are at each call."""

    allow_duplicate_name = True

    @typechecked
    def __init__(
        self, env_spec: EnvSpec, T: int, cost_fn: QuadraticCostFunc, dynamics: LinearModel
    ) -> None:
        check_action_space("LQRPolicy", _CONTINUOUS, env_spec.action_space)
        cost_fn.check_fits(env_spec)
        dynamics.env_spec.check_fits(env_spec, f"The model {dynamics.name}", "the policy")
        if np.linalg.eigvalsh(cost_fn.C + cost_fn.C.T)[0] < -1e-9 * np.abs(cost_fn.C).max():
            raise InappropriateParameterSetting(
                "LQR needs a cost whose C is positive semidefinite."
            )
        super().__init__(env_spec)
        self.T, self.cost_fn, self.dynamics = whole_number("T", T, minimum=1), cost_fn, dynamics

    def init(self) -> None:
        self.dynamics.make_ready()

    def feedback_laws(self) -> tuple[np.ndarray, np.ndarray]:
        """K [T, A, O] and k [T, A]: the best action at step t is K[t] state + k[t]."""
        C, c = self.cost_fn.C, self.cost_fn.c
        unbounded = np.full(self.env_spec.flat_action_dim, np.inf)
        steady = (np.stack([part] * self.T) for part in ((C + C.T) / 2, c, -unbounded, unbounded))
        laws = on_arrays(feedback_laws, *self.dynamics.linear_steps(self.T), *steady)
        return laws[..., :-1], laws[..., -1]

    def forward(self, obs: Any, step: int | None = None) -> np.ndarray:
        """A batch of actions by the law of `step`, by default the first, clipped to the space."""
        if (step := whole_number("step", step or 0, minimum=0)) >= self.T:
            raise InappropriateParameterSetting(f"step must be below T, {self.T}, not {step}.")
        gains, offsets = self.feedback_laws()
        rows = self.obs_space.flatten_n(obs) @ gains[step].T + offsets[step]
        return self.float_box().clip_rows(rows)


class iLQRPolicy(DeterministicPolicy, Rebuildable):
    """iLQR on `cost_fn` over `T` steps. `delta` is the difference step for a model on the host."""

    allow_duplicate_name = True

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        T: int,
        delta: float,
        iteration: int,
        cost_fn: RewardFunc,
        dynamics_model_train_iter: int,
        dynamics: DynamicsEnvWrapper,
    ) -> None:
        check_action_space("iLQRPolicy", _CONTINUOUS, env_spec.action_space)
        if not delta > 0:
            raise InappropriateParameterSetting(f"delta must be above 0, not {delta}.")
        settings = {"iteration": iteration, "dynamics_model_train_iter": dynamics_model_train_iter}
        checked = {key: whole_number(key, value, minimum=1) for key, value in settings.items()}
        super().__init__(env_spec, Parameters(checked))
        self.T, self.cost_fn, self.dynamics = whole_number("T", T, minimum=1), cost_fn, dynamics
        model = dynamics.dynamics
        world = World(model, cost_fn, dynamics.world.terminal, is_cost=True)
        with model.workspace.active():
            self.descent = PathDescent(world, self.T, delta=delta)
            states = tf.compat.v1.placeholder(tf.float32, [None, world.state_width])
            memory = tf.compat.v1.placeholder(tf.float32, [None, self.descent.memory_size])
            iterations = tf.compat.v1.placeholder(tf.int32, [])
            fed = self.descent_settings() | {"iterations": iterations}
            outputs = self.descent.act(states, None, memory, tf.constant([0, 0]), fed)
            self._act = GraphCall([states, memory, iterations], outputs)
        self._paths = EpisodeMemory(self.descent.memory_size)

    def init(self) -> None:
        self.dynamics.init()

    def forward(self, obs: Any, step: int | None = None) -> np.ndarray:
        """A batch of first actions. At a `step` above 0, each row starts from its last path."""
        states = self.obs_space.flatten_n(obs)
        if not step:
            self._paths.forget()
        last_paths = self._paths.recall(len(states))
        actions, paths = self._act(states, last_paths, self.descent_settings()["iterations"])
        if not all_finite(actions):
            raise no_path_error(states)
        self._paths.keep(paths)
        return self.env_spec.action_space.clip_rows(actions)

    def descent_settings(self) -> dict[str, Any]:
        return {"gamma": 1.0, "iterations": round(self.parameters("iteration")), "random_starts": 0}
