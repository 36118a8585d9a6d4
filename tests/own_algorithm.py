"""An algorithm as a user would write one, with the public API alone."""

import numpy as np

from baconian.algo import Algo, SamplingPlan
from baconian.common import Attributes, Role
from baconian.core import record_return_decorator


class BestArm(Algo):
    template = "own_algorithm.json"

    def __init__(self, env_spec, config):
        super().__init__(env_spec, name="best_arm")
        self.config = config
        self.totals, self.pulls = np.zeros((2, env_spec.flat_action_dim))
        self.best = 0

    @classmethod
    def from_config(cls, env_spec, config):
        return cls(env_spec, config)

    def sampling_plan(self, num_envs):
        return SamplingPlan(train_every=self.config("period"), store_every=self.config("period"))

    def predict(self, obs, batch_flag=False, deterministic=False):
        count = len(obs) if batch_flag else 1
        if deterministic:
            return np.full(count, self.best)
        rng = np.random.default_rng(self.acting_keys.next_key())
        return rng.integers(len(self.totals), size=count)

    def append_to_memory(self, samples):
        np.add.at(self.totals, samples.action_set, samples.reward_set)
        np.add.at(self.pulls, samples.action_set, 1)

    @record_return_decorator("self")
    def train(self):
        self.best = int(np.argmax(self.totals / np.maximum(self.pulls, 1)))
        return {"step": self.pulls.sum()}

    def declare_state(self):
        arms = Attributes(self, Role.MODEL, "totals", "pulls", "best")
        return {**super().declare_state(), "arms": arms}
