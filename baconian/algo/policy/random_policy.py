"""The policy that ignores what it sees."""

from typing import Any

from baconian.algo.policy.policy import Policy
from baconian.common.seeding import Seeded
from baconian.core.blueprint import Rebuildable
from baconian.core.env import EnvSpec
from baconian.core.scope import current_scope


class UniformRandomPolicy(Seeded, Policy, Rebuildable):
    """Draws each action from the whole space."""

    def __init__(self, env_spec: EnvSpec, name: str = "random_policy") -> None:
        super().__init__(env_spec, name=name)
        self.seed(current_scope().seed_for("acting", name))

    def forward(self, obs: Any = None, **kwargs: Any) -> Any:
        """One action, drawn from the whole space."""
        return self.action_space.unpack(self.action_space.sample_batch(1, self.rng)[0])
