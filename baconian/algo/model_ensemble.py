"""Learning inside an ensemble, for as long as its members agree that the policy gains."""

import numpy as np

from baconian.algo.algo import Algo, Config
from baconian.algo.dyna import Dyna
from baconian.algo.dynamics import DynamicsModel
from baconian.algo.learners.imagination import RealStates
from baconian.algo.learners.model_based import Reward, Terminal
from baconian.common.samples import Samples
from baconian.common.state import Attributes, GrowingArrays, Parts, Role
from baconian.core.env import EnvSpec


class ModelEnsembleAlgo(Dyna):
    """ME-TRPO (Kurutach et al., 2018) with any learner, which for the spec `me-ppo` is PPO."""

    template = "me-ppo"

    _starts: np.ndarray
    _masks: np.ndarray
    _returns: np.ndarray

    def __init__(
        self,
        env_spec: EnvSpec,
        dynamics_model: DynamicsModel,
        model_free_algo: Algo,
        config_or_config_dict: Config,
        name: str = "model_ensemble",
        *,
        reward_func: Reward = None,
        terminal_func: Terminal = None,
    ) -> None:
        parts = (env_spec, dynamics_model, model_free_algo, config_or_config_dict, name)
        super().__init__(*parts, reward_func=reward_func, terminal_func=terminal_func)
        self._restart_validation()

    def validate(self) -> float:
        """The share of the members in which the greedy return is higher than at the last call.

        Every call until the next fit has the same starts and noise, and the first gives 1. A member
        in which a rollout diverges shows no gain.
        """
        members = self.dynamics_model.members
        if not len(self._starts):
            count = round(self.setting("validation_trajectory_count"))
            drawn = self._real_states(count, self._draws.rng)
            self._starts, self._masks = (np.concatenate([part] * members) for part in drawn)
            self._seed = self._new_seed()
        if not self.env_spec.has_masks:  # Then a checkpoint holds none.
            self._masks = np.ones((len(self._starts), 0), bool)
        steps = self._imagine(RealStates(self._starts, self._masks), self._seed, explores=False)
        returns, lengths, ends = (
            np.bincount(steps.env_index_set, weights, len(self._starts))
            for weights in (steps.reward_set, None, steps.terminated_set)
        )
        has_diverged = (lengths < self._rollout_length()) & (ends == 0)
        by_member = np.where(has_diverged, -np.inf, returns).reshape(members, -1)
        earlier, self._returns = self._returns, by_member.mean(axis=1)
        return float(np.mean(self._returns > earlier))

    def declare_state(self) -> Parts:
        masks = ["_masks"] if self.env_spec.has_masks else []
        return {
            **super().declare_state(),
            "validation": GrowingArrays(self, Role.PROGRESS, "_starts", "_returns", *masks),
            "validation_noise": Attributes(self, Role.PROGRESS, "_seed"),
        }

    def _improve(self) -> dict[str, float]:
        if not self.setting("policy_rounds"):
            return self._teach(None)
        share, failures = self.validate(), 0
        for rounds in range(1, round(self.setting("policy_rounds")) + 1):
            self.model_free_algo.append_to_memory(self._imagined())
            logs = self._teach(None)
            if rounds % round(self.setting("validate_every")) == 0:
                share = self.validate()
                failures = 0 if share >= self.setting("validation_threshold") else failures + 1
                if failures >= self.setting("validation_patience"):
                    break
        return logs | {"rounds": rounds, "share_improved": share}

    @property
    def _shares_real_steps(self) -> bool:
        """In its rounds, an on-policy learner would find them stale."""
        return not (self.model_free_algo.is_on_policy and self.setting("policy_rounds"))

    def _learner_steps(self) -> int | None:
        """How many rounds will pass is not known, so in them no rate decays."""
        return None if self.setting("policy_rounds") else self.planned_steps

    def _fit(self, batch_data: Samples | None, prefix: str) -> dict[str, float]:
        logs = super()._fit(batch_data, prefix)
        self._restart_validation()
        return logs

    def _init_parts(self) -> None:
        super()._init_parts()
        self._imagination(explores=False)

    def _restart_validation(self) -> None:
        self._starts, self._masks, self._seed = np.zeros(0), np.zeros(0, bool), 0
        self._returns = np.full(self.dynamics_model.members, -np.inf)
