"""An algorithm together with the environments that it trains and is tested in."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from baconian.algo.algo import Algo
from baconian.algo.dynamics import DynamicsEnvWrapper
from baconian.common.checks import typechecked, whole_number
from baconian.common.error import MemoryBufferLessThanBatchSizeError
from baconian.common.noise import AgentActionNoiseWrapper
from baconian.common.sample_data import TrajectoryData
from baconian.common.samples import Samples
from baconian.common.schedulers import EventScheduler
from baconian.common.seeding import Seeded
from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.config.template import load_template
from baconian.core.basic import Basic
from baconian.core.env import Env, EnvSpec
from baconian.core.logger import Logger
from baconian.core.onlookers import Asker
from baconian.core.recorder import Recorder
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.envs.borrowing import around, for_evaluation
from baconian.envs.episodes import Episode
from baconian.envs.evaluation import EvaluationResult
from baconian.envs.sampler import Sampler, counter_of
from baconian.envs.vector import VectorEnv
from baconian.experiment.turns import Turns


@contextlib.contextmanager
def listening(listeners: list[Any], listener: Callable[..., None]) -> Iterator[None]:
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)


class Agent(Basic):
    """Samples, trains and tests. Tests run in `test_env`, or else in `env` itself.

    Outside tests, `exploration_strategy` picks the actions, or else `noise_adder` disturbs them.
    """

    STATUS_LIST = ("CREATED", "INITED", "TRAIN", "TEST")
    INIT_STATUS = "CREATED"

    @typechecked
    def __init__(
        self,
        name: str,
        env: Env | VectorEnv,
        algo: Algo,
        env_spec: EnvSpec,
        sampler: Sampler | None = None,
        noise_adder: Any = None,
        reset_noise_every_terminal_state: bool = False,
        reset_state_every_sample: bool = False,
        exploration_strategy: Any = None,
        algo_saving_scheduler: EventScheduler | None = None,
        *,
        test_env: Env | VectorEnv | None = None,
    ) -> None:
        super().__init__(name)
        self.share_looks_with(algo)
        self.env, self.algo, self.env_spec = env, algo, env_spec
        self.sampler = sampler or Sampler()
        self.noise_adder = noise_adder
        self.reset_noise_every_terminal_state = reset_noise_every_terminal_state
        self.exploration_strategy = exploration_strategy
        self.reset_state_every_sample = reset_state_every_sample
        self.algo_saving_scheduler = algo_saving_scheduler
        self.recorder = Recorder(default_obj=self)
        self.test_listeners: list[Callable[[EvaluationResult], None]] = []
        self.turns = Turns()
        self._should_pause: Callable[[], bool] | None = None
        self._should_pause_tests: Callable[[], bool] | None = None

        for role, part in (("noise", noise_adder), ("strategy", exploration_strategy)):
            if isinstance(part, AgentActionNoiseWrapper | Seeded):
                part.seed(algo.workspace.scope.seed_for("exploration", role, name))

        self.train_envs = self._around(env)
        self.episode_listeners = self.train_envs.episode_listeners
        time_limit = load_template("run").defaults()["eval_episode_limit"]
        self.test_envs = self._around(test_env or for_evaluation(self.train_envs, time_limit))
        self.last_result: EvaluationResult | None = None
        """That of the latest test or evaluation."""
        self.moves = 0
        """Rises with each finished sample and each update."""
        self._is_greedy = False
        self._is_warmed_up = False

    @property
    def step_count(self) -> int:
        """Steps taken in the training environments."""
        return self.train_envs.step_count

    def init(self) -> None:
        """Initialises the algorithm and warms it up, unless that has been done."""
        if self.algo.get_status()["status"] == "CREATED":
            self.algo.init()
        self.set_status("INITED")
        if self.algo.warm_up_trajectories_number and not self._is_warmed_up:
            episodes = self._sample(self.env, self.algo.warm_up_trajectories_number, "trajectory")
            self.algo.warm_up(episodes)
        self._is_warmed_up = True

    def predict(self, **kwargs: Any) -> Any:
        """The action for `obs`, or with `batch_flag` the actions for a batch."""
        if self.is_testing:
            greedy = {"deterministic": True} if self._is_greedy else {}
            action = self.algo.predict(**kwargs, **greedy)
        elif self.exploration_strategy is not None:
            action = self.exploration_strategy.predict(algo=self.algo, **kwargs)
        else:
            action = self.algo.predict(**kwargs)
            if self.noise_adder is not None:
                space = self.env_spec.action_space
                action = space.as_batch(self.noise_adder(action))[0].clip(*space.bound())
        if Logger().inited_flag:
            self.recorder.append_all(self, {"action": action})
        count = len(kwargs["obs"]) if kwargs.get("batch_flag") else 1
        self._status.update_info("predict_counter", count)
        return action

    @register_counter_info_to_status_decorator(1, "sample_counter", ("TRAIN", "TEST"), True)
    def sample(
        self,
        env: Env | VectorEnv,
        sample_count: int,
        in_which_status: str = "TRAIN",
        store_flag: bool = False,
        sample_type: str = "transition",
    ) -> Any:
        """That many steps as `TransitionData`, or "trajectory" episodes as `TrajectoryData`."""
        for part in (self, self._around(env), self.algo):
            part.set_status(in_which_status)
        samples = self._sample(env, sample_count, sample_type)
        if not self.is_being_looked_at:
            self.moves += 1
        if store_flag:
            self.store_samples(samples)
        if len(samples):
            rewards = samples("reward_set").tolist()
            total = math.fsum(rewards)
            average = np.array(total / len(rewards))  # Arrays, as the record files have them.
            self.recorder.append_all(
                self, {"average_reward": average, "sum_reward": np.array(total)}
            )
        return samples

    def store_samples(self, samples: Samples) -> None:
        self.algo.append_to_memory(samples=samples)

    @register_counter_info_to_status_decorator(1, "update_counter", "TRAIN")
    def train(self, *args: Any, **kwargs: Any) -> bool | None:
        """Trains the algorithm. With too few samples it warns, and returns False."""
        self.set_status("TRAIN")
        self.algo.set_status("TRAIN")
        self.moves += 1
        try:
            self.algo.train(*args, **kwargs)
        except MemoryBufferLessThanBatchSizeError as error:
            warnings.warn(f"Training was skipped: {error}", stacklevel=3)
            return False
        if self.algo_saving_scheduler is not None and self.algo_saving_scheduler.value():
            step = self.get_count("update_counter", "TRAIN")
            self.algo.save(global_step=step)  # type: ignore[attr-defined]
        return None

    def test(
        self,
        sample_count: int,
        *,
        deterministic: bool = False,
        seed: int | None = None,
        env: Env | VectorEnv | None = None,
    ) -> TrajectoryData:
        """Plays whole episodes, and leaves training undisturbed. A `seed` makes them repeatable."""
        count = whole_number("The number of episodes", sample_count, minimum=1)
        with self.turns.taken(), self._testing(deterministic, seed, env) as (envs, played):
            ended: list[Episode] = []
            with listening(envs.episode_listeners, ended.append):
                episodes = self.sample(envs, count, "TEST", sample_type="trajectory")
            played += filter(counter_of(count, envs), ended)
        return episodes

    def evaluate(
        self,
        episodes: int,
        *,
        deterministic: bool = True,
        seed: int | None = None,
        env: Env | VectorEnv | None = None,
        most_cuts: float = math.inf,
    ) -> EvaluationResult:
        """Plays as `test` does, but keeps only the returns. It ends early after `most_cuts`."""
        count = whole_number("The number of episodes", episodes, minimum=1)
        with self.turns.taken(), self._testing(deterministic, seed, env) as (envs, played):
            last_cut = envs.cut_count + most_cuts
            played += self.sampler.play(
                envs, self, count, self._should_pause_tests, lambda: envs.cut_count >= last_cut
            )
        assert self.last_result is not None
        return self.last_result

    @contextlib.contextmanager
    def pausing(self, when: Callable[[], bool]) -> Iterator[None]:
        """Asks `when` before each training step. If it says so, the running flow stops there."""
        earlier, self._should_pause = self._should_pause, when
        try:
            yield
        finally:
            self._should_pause = earlier

    @contextlib.contextmanager
    def pausing_tests(self, when: Callable[[], bool]) -> Iterator[None]:
        """The same for the steps of a test, which must then be played again from its start."""
        self._should_pause_tests = when
        try:
            yield
        finally:
            self._should_pause_tests = None

    def begin_episodes(self, env_indices: Sequence[int]) -> None:
        self.algo.reset(env_indices)
        if self.reset_noise_every_terminal_state and not self.is_testing:
            if self.train_envs.num_envs > 1 and isinstance(
                self.noise_adder, AgentActionNoiseWrapper
            ):
                self.noise_adder.reset(env_indices)
            else:
                self.reset_on_terminal_state()

    def reset_on_terminal_state(self) -> None:
        if self.noise_adder is not None:
            self.noise_adder.reset()

    def declare_state(self) -> Parts:
        """Everything but the algorithm, which a checkpoint holds beside the agent."""
        optional = {
            "noise": self.noise_adder,
            "exploration": self.exploration_strategy,
            "saving": self.algo_saving_scheduler,
        }
        return {
            **super().declare_state(),
            **{name: part for name, part in optional.items() if isinstance(part, Stateful)},
            "warm_up": Attributes(self, Role.PROGRESS, "_is_warmed_up"),
            "train_envs": self.train_envs,
            "test_envs": self.test_envs,
        }

    @contextlib.contextmanager
    def _testing(
        self, deterministic: bool, seed: int | None, env: Env | VectorEnv | None
    ) -> Iterator[tuple[VectorEnv, list[Episode]]]:
        """Gives the environments, and a list to fill with the episodes that count."""
        is_a_look = self.is_being_looked_at
        if not is_a_look:
            self._around(self.env)  # It notes the steps that a script has taken by hand.
        envs = self._around(self.test_envs if env is None or env is self.env else env)
        cuts, played = envs.cut_count, list[Episode]()
        with contextlib.ExitStack() as undo:
            if is_a_look:
                undo.enter_context(self.onlookers.looking_as(Asker.TESTING))
            for part in (self, self.algo):
                undo.callback(part.set_status, part.get_status()["status"])
            undo.callback(setattr, self, "_is_greedy", self._is_greedy)
            if seed is not None:
                undo.enter_context(self.algo.testing_from(seed))
                envs.seed(seed)
            for each in (self, self.algo, envs):
                each.set_status("TEST")
            self._is_greedy = deterministic
            envs.log.clear()  # An interrupted test may have left steps.
            undo.callback(lambda: envs.episodes.drop())
            yield envs, played
            self.algo.reset()  # The user's next `predict` must not remember these episodes.
        cut, summed = envs.cut_count - cuts, envs.reader.summed
        result = EvaluationResult.of(played, self.step_count, cut, summed)
        for listener in () if is_a_look else self.test_listeners:  # A look leaves no log.
            listener(result)
        self.last_result = result

    def _around(self, env: Env | VectorEnv) -> VectorEnv:
        """Its vector, which reads the action masks if the algorithm takes them."""
        envs = around(env)
        if self.algo.env_spec.has_masks and not envs.env_spec.has_masks:
            envs.read_as(self.algo.env_spec)
        return envs

    def _sample(self, env: Env | VectorEnv, count: int, sample_type: str) -> Any:
        # Resuming would repeat the real steps before a model's, so those are never paused.
        may_pause = self.is_training and not isinstance(env, DynamicsEnvWrapper)
        return self.sampler.sample(
            env=env,
            agent=self,
            sample_count=count,
            sample_type=sample_type,
            reset_at_start=self.reset_state_every_sample or None,
            should_pause=self._should_pause if may_pause else self._should_pause_tests,
        )
