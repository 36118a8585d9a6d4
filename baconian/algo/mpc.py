"""Model-predictive control, and with a probabilistic ensemble and particles, PETS."""

from typing import Any

from baconian.algo.algo import Config
from baconian.algo.dynamics import DynamicsModel
from baconian.algo.learners.model_based import Reward, Terminal
from baconian.algo.learners.planning_algo import PlanningAlgo
from baconian.algo.networks.network_owner import NetworkOwner
from baconian.algo.planning.path_search import PathSearch
from baconian.algo.policy import Policy
from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.common.state import Parts, is_blank
from baconian.core.env import EnvSpec


class ModelPredictiveControl(PlanningAlgo):
    """Searches by random shooting, CEM or MPPI. `policy` proposes paths, by default uniformly."""

    template = default_name = "mpc"

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        dynamics_model: DynamicsModel,
        config_or_config_dict: Config,
        policy: Policy | None = None,
        name: str = "mpc",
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
        self.policy: Any = policy
        self.settings.add("sign")
        if policy is not None:
            policy.env_spec.check_fits(env_spec, f"The policy {policy.name}", name)
        scaling = policy.viewpoint.scaling if isinstance(policy, NetworkOwner) else None
        if scaling is not None and scaling.scales:
            raise InappropriateParameterSetting(
                f"The policy of {name} needs another algorithm's scaler, which a planner neither "
                "applies nor saves. Train it with scale_observations set to false."
            )

    def make_planner(self) -> PathSearch:
        return PathSearch(self._world, self.config, self.policy)

    def steady_settings(self) -> dict[str, Any]:
        """At a `temperature` of 0, the search chooses its own."""
        settings = super().steady_settings()
        return settings | {"sign": 1.0, "temperature": settings["temperature"] or 0.0}

    def declare_state(self) -> Parts:
        policy = {} if self.policy is None else {"policy": self.policy}
        return {**super().declare_state(), **policy}

    def _init_parts(self) -> None:
        super()._init_parts()
        if self.policy is not None and is_blank(self.policy):
            self.policy.init()

    def _reversed_reward(self) -> dict[str, float]:
        return {"sign": -1.0}
