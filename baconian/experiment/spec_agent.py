"""The agent of a run that a spec describes."""

import math
from collections.abc import Callable

from baconian.algo.algo import Algo
from baconian.common.error import InappropriateParameterSetting
from baconian.common.seeding import derive_seed
from baconian.common.state import Attributes, Parts, Role
from baconian.config.spec import Spec
from baconian.envs.maker import EnvMaker
from baconian.envs.sampler import SamplingPaused
from baconian.envs.vector import VectorEnv
from baconian.experiment.agent import Agent


class SpecAgent(Agent):
    """Follows its algorithm's sampling plan."""

    def __init__(
        self, spec: Spec, algo: Algo, envs: VectorEnv, test_envs: VectorEnv | None = None
    ) -> None:
        super().__init__("agent", envs, algo, algo.env_spec, test_env=test_envs)
        self.samples_lost_at = 0
        """The step at which the stored samples were lost, from which the warm-up counts."""
        self.spec = spec
        self.plan = algo.sampling_plan(envs.num_envs * algo.exchange.workers)
        self.stride = (envs.num_envs if self.plan.takes_steps else 1) * algo.exchange.workers
        """The fewest steps by which the run can advance."""
        self.train_every = math.ceil(self.plan.train_every / self.stride) * self.stride

    def check_ready(self) -> None:
        if self.spec.config.get("ray_address"):
            raise InappropriateParameterSetting("ray_address has no use unless workers is above 1.")

    @property
    def is_test_env_free(self) -> bool:
        """Whether an evaluation could begin without interrupting a training episode."""
        longest = self.spec.config["eval_episode_limit"]
        return not self.train_envs.keeps_waiting(self.test_envs, longest)

    def advance(self) -> None:
        """Samples and stores, at most up to the next update."""
        # Counted from where a paused sample began, so that a stop moves no boundary.
        since_update = (self.step_count - self.train_envs.unfinished_steps) % self.train_every
        self.take_steps(min(self.plan.store_every, self.train_every - since_update))

    def advance_until(self, when: Callable[[], bool]) -> bool:
        """`advance`, paused as soon as `when` says so. Gives whether the sample was finished."""
        should_stop = self._should_pause or bool
        try:
            with self.pausing(lambda: when() or should_stop()):
                self.advance()
        except SamplingPaused:
            if not when():
                raise
            return False
        return True

    def update(self) -> None:
        """Trains once, or as often as one environment would have in the steps just taken."""
        every, now, calls = self.plan.train_every, self.step_count, 1
        first = self.samples_lost_at + self.plan.start_train_after
        if self.plan.keeps_samples:
            calls = max(now // every - max(now - self.train_every, first - 1) // every, 1)
        for _ in range(calls if now >= first else 0):
            self.train()

    def take_steps(self, count: int) -> None:
        if self.plan.takes_steps:
            self.sample(self.train_envs, count, store_flag=True)
            return
        for _ in range(count):
            self._pause_if_asked()
            self.train_envs.step_count += 1

    def declare_state(self) -> Parts:
        warm_up = Attributes(self, Role.PROGRESS, "_is_warmed_up", added={"samples_lost_at": 0})
        return {**super().declare_state(), "warm_up": warm_up}

    def _pause_if_asked(self) -> None:
        if self._should_pause is not None and self._should_pause():
            raise SamplingPaused


def training_envs(spec: Spec, maker: EnvMaker, algo: Algo | None = None) -> VectorEnv:
    return VectorEnv(
        maker,
        spec.config["num_envs"],
        spec.config["env_workers"],
        seed=derive_seed(spec.seed, "training envs"),
        env_spec=algo.env_spec if algo else None,
    )
