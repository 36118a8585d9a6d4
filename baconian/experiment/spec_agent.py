"""The agent of a run that a spec describes."""

import math

from baconian.algo.algo import Algo
from baconian.common.error import InappropriateParameterSetting
from baconian.common.seeding import derive_seed
from baconian.config.spec import Spec
from baconian.envs.gym_env import EnvSource
from baconian.envs.sampler import SamplingPaused
from baconian.envs.vector import VectorEnv
from baconian.experiment.agent import Agent


class SpecAgent(Agent):
    """Follows its algorithm's sampling plan."""

    def __init__(self, spec: Spec, algo: Algo, envs: VectorEnv) -> None:
        test_envs = envs.make_twin(spec.config["eval_episode_limit"])
        super().__init__("agent", envs, algo, algo.env_spec, test_env=test_envs)
        self.spec = spec
        self.plan = algo.sampling_plan(envs.num_envs * algo.exchange.workers)
        self.stride = (envs.num_envs if self.plan.takes_steps else 1) * algo.exchange.workers
        """The fewest steps by which the run can advance."""
        self.train_every = math.ceil(self.plan.train_every / self.stride) * self.stride

    def check_ready(self) -> None:
        if self.spec.config.get("ray_address"):
            raise InappropriateParameterSetting("ray_address has no use unless workers is above 1.")

    def advance(self) -> None:
        """Samples and stores, at most up to the next update."""
        # Counted from where a paused sample began, so that a stop moves no boundary.
        since_update = (self.step_count - self.train_envs.unfinished_steps) % self.train_every
        self.take_steps(min(self.plan.store_every, self.train_every - since_update))

    def update(self) -> None:
        """Trains once, or as often as one environment would have in the steps just taken."""
        every, now, calls = self.plan.train_every, self.step_count, 1
        if self.plan.keeps_samples:
            since = max(now - self.train_every, self.plan.start_train_after - 1)
            calls = max(now // every - since // every, 1)
        for _ in range(calls):
            self.train()

    def take_steps(self, count: int) -> None:
        if self.plan.takes_steps:
            self.sample(self.train_envs, count, store_flag=True)
            return
        for _ in range(count):
            self._pause_if_asked()
            self.train_envs.step_count += 1

    def _pause_if_asked(self) -> None:
        if self._should_pause is not None and self._should_pause():
            raise SamplingPaused


def training_envs(spec: Spec, source: EnvSource, algo: Algo | None = None) -> VectorEnv:
    return VectorEnv(
        source,
        spec.config["num_envs"],
        spec.config["env_workers"],
        seed=derive_seed(spec.seed, "training envs"),
        env_spec=algo.env_spec if algo else None,
    )
