"""Control by the iterated linear-quadratic regulator."""

from typing import Any

from baconian.algo.algo import Config
from baconian.algo.dynamics import (
    DynamicsEnvWrapper,
    DynamicsModel,
)
from baconian.algo.learners.model_based import Reward, Terminal
from baconian.algo.learners.planning_algo import PlanningAlgo
from baconian.algo.planning.descent import PathDescent
from baconian.algo.planning.lqr import iLQRPolicy
from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.core.env import EnvSpec

_LEFT_TO_THE_SCRIPT = {"warm_start": False, "warm_up_steps": None, "model_train_every": 0}


class ILQR(PlanningAlgo):
    """Improves its last path by iLQR (Li and Todorov, 2004) at each step."""

    template = default_name = "ilqr"

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        dynamics_model: DynamicsModel,
        config_or_config_dict: Config,
        name: str = "ilqr",
        *,
        reward_func: Reward = None,
        terminal_func: Terminal = None,
    ) -> None:
        super().__init__(
            env_spec,
            dynamics_model,
            name,
            config_or_config_dict=config_or_config_dict,
            reward_func=reward_func,
            terminal_func=terminal_func,
        )

    def make_planner(self) -> PathDescent:
        world, horizon = self._world, self.config("horizon")
        rows = self.config("random_starts") + (world.state_width + world.action_width) ** 2
        world.check_rollouts_fit(rows, horizon, "A search", "horizon or random_starts")
        return PathDescent(self._world, *map(self.config, ("horizon", "xla", "difference_step")))

    def _reversed_reward(self) -> dict[str, float]:
        raise InappropriateParameterSetting("iLQR takes a cost as a CostFunc, not by a flag.")


class iLQRAlgoWrapper(PlanningAlgo):
    """Acts by an `iLQRPolicy`, and at random under TRAIN, while its model learns."""

    template = "planning"

    @typechecked
    def __init__(
        self,
        policy: iLQRPolicy,
        env_spec: EnvSpec,
        dynamics_env: DynamicsEnvWrapper | None = None,
        name: str = "model_based_algo",
    ) -> None:
        world = (dynamics_env or policy.dynamics).world
        if world.model is not policy.dynamics.dynamics:
            raise InappropriateParameterSetting("dynamics_env and the policy must share a model.")
        self.policy = policy
        updates = policy.parameters("dynamics_model_train_iter")
        super().__init__(
            env_spec,
            world.model,
            name,
            config_or_config_dict={"dynamics_model_train_iter": updates, **_LEFT_TO_THE_SCRIPT},
            reward_func=world.reward,
            terminal_func=world.terminal,
        )
        for setting, kind in PathDescent.SETTINGS.items():
            self.settings.add(setting, kind)

    @property
    def horizon(self) -> int:
        return self.policy.T

    def constructor_arguments(self) -> dict[str, Any]:
        return super().constructor_arguments() | {"dynamics_env": None}  # The policy holds it.

    def make_planner(self) -> PathDescent:
        return self.policy.descent

    def steady_settings(self) -> dict[str, Any]:
        return super().steady_settings() | self.policy.descent_settings()

    def _reversed_reward(self) -> dict[str, float]:
        """The policy's `cost_fn` is a cost, whatever `predict` is told."""
        return {}
