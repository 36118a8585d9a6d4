"""The agent of a run that a spec describes."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator

from baconian.algo.algo import Algo
from baconian.algo.learners.graph_loop import GraphLoop, Round, are_stock, suits_loop
from baconian.algo.learners.host_loop import HostLoop
from baconian.common.error import InappropriateParameterSetting
from baconian.common.seeding import derive_seed
from baconian.common.state import Attributes, Parts, Role
from baconian.config.spec import Spec
from baconian.core.env import EnvSpec
from baconian.core.logger import Logger
from baconian.core.status import count_calls
from baconian.envs.block import Block
from baconian.envs.episodes import Episode
from baconian.envs.maker import EnvMaker
from baconian.envs.sampler import SamplingPaused, Stepper
from baconian.envs.tensor.back_end import InGraph
from baconian.envs.vector import VectorEnv
from baconian.experiment.agent import Agent

_SECONDS_IN_A_BLOCK = 0.1  # as often as the progress bar moves


class SpecAgent(Agent):
    """Follows its algorithm's sampling plan.

    The plan's clock counts every environment in every turn, also one that sits a turn out.
    """

    def __init__(
        self, spec: Spec, algo: Algo, envs: VectorEnv, test_envs: VectorEnv | None = None
    ) -> None:
        super().__init__("agent", envs, algo, algo.env_spec, test_env=test_envs)
        self.samples_lost_at = 0
        """The step at which the stored samples were lost, from which the warm-up counts."""
        self.spec = spec
        self.plan = plan = algo.sampling_plan(envs.num_envs * algo.exchange.workers)
        self.stride = (envs.num_envs if plan.takes_steps else 1) * algo.exchange.workers
        """The fewest steps by which the run can advance."""
        self.train_every = self._in_strides(plan.train_every)
        self._store_every = min(self._in_strides(plan.store_every), self.train_every)
        # One that stores between updates can make its first as soon as the warm-up is over.
        is_punctual = self._store_every < self.train_every
        self._origin = self._in_strides(plan.start_train_after) if is_punctual else 0
        self._loop: GraphLoop | None = None
        self._host_loop: HostLoop | None = None
        self._is_waiting = False  # for the very step at which something comes true
        self._block_ends = (0.0, 0.0)  # by the step, and by the clock

    def move_to_cluster(self, address: str | None) -> None:
        """In place of the spec's `ray_address`, which changes no result."""
        self.train_envs.move_to_cluster(address)

    def check_ready(self) -> None:
        if self.train_envs.ray_address and not self.plan.takes_steps:
            raise InappropriateParameterSetting(
                "ray_address has no use in a run that takes no steps, unless workers is above 1."
            )

    @property
    def is_test_env_free(self) -> bool:
        """Whether an evaluation could begin without interrupting a training episode."""
        longest = self.spec.config["eval_episode_limit"]
        return not self.train_envs.keeps_waiting(self.test_envs, longest)

    def advance(self, until: float = 0) -> None:
        """Samples, stores and updates: once, and then for a while, but not far past `until`."""
        self._block_ends = (until, time.monotonic() + _SECONDS_IN_A_BLOCK)
        with self.stepping() as take_steps:
            if self._loop is not None and self._loop.learns:
                self._advance_in_graph(self._loop, until)
                return
            while True:
                to_update = self._steps_to_update()
                count = min(
                    to_update,
                    self._store_every - (self.train_every - to_update) % self._store_every,
                )
                take_steps(count)
                if count == to_update:
                    for _ in range(self._calls_due(self.step_count)):
                        self.train()
                if self._is_block_over():
                    return

    def advance_until(self, when: Callable[[], bool]) -> bool:
        """`advance`, paused as soon as `when` says so. Gives whether the sample was finished."""
        should_stop, self._is_waiting = self._should_pause or bool, True
        try:
            with self.pausing(lambda: when() or should_stop()):
                self.advance()
        except SamplingPaused:
            if not when():
                raise
            return False
        finally:
            self._is_waiting = False
        return True

    @contextlib.contextmanager
    def stepping(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that takes that many more steps, and stores the sample that they end."""
        if not self.plan.takes_steps:
            yield self._count_steps
            return
        for part in (self, self.train_envs, self.algo):
            part.set_status("TRAIN")
        with Stepper.of(self.train_envs, self, self._should_pause) as self._stepper:
            self._fit_loop()
            yield self._take_steps

    def declare_state(self) -> Parts:
        warm_up = Attributes(self, Role.PROGRESS, "_is_warmed_up", added={"samples_lost_at": 0})
        return {**super().declare_state(), "warm_up": warm_up}

    def _in_strides(self, steps: int) -> int:
        return math.ceil(steps / self.stride) * self.stride

    def _steps_to_update(self) -> int:
        clock = self.step_count + self.train_envs.idle_count
        return self.train_every - (clock - self._origin) % self.train_every

    def _calls_due(self, step: int) -> int:
        """Of `train` at `step`: one, or as many as one environment would have made meanwhile."""
        first, every = self.samples_lost_at + self.plan.start_train_after, self.plan.train_every
        if step < first:
            return 0
        if every == self.train_every or not self.plan.keeps_samples:
            return 1
        now = step + self.train_envs.idle_count
        return max(now // every - max(now - self.train_every, first - 1) // every, 1)

    def _is_block_over(self) -> bool:
        step, deadline = self._block_ends
        return self.step_count >= step or time.monotonic() > deadline

    def _take_steps(self, count: int) -> None:
        envs, turns = self.train_envs, -(-count // self.train_envs.num_envs)
        while turns:
            if self._loop is not None:
                self._stepper.prepare()
                span = min(turns, self._turns_in_reach(self._loop))
                self._run(self._loop, [Round(0, span)])
                turns -= span
            elif self._host_loop is not None and not self._needs_every_turn():
                turns = self._run_on_host(self._host_loop, turns)
            else:
                self._stepper.turn()
                turns -= 1
        count_calls(self.sample, 1)
        self.algo.append_to_memory(envs.log.take())

    def _count_steps(self, count: int) -> None:
        for _ in range(count):
            self._pause_if_asked()
            self.train_envs.step_count += 1

    def _pause_if_asked(self) -> None:
        if self._should_pause is not None and self._should_pause():
            raise SamplingPaused

    def _fit_loop(self) -> None:
        """Builds it at first, and again once the task has been traced anew."""
        envs, algo = self.train_envs, self.algo
        turns, back_end = self._store_every // self.stride, envs.back_end
        is_alone = suits_loop(algo) and algo.exchange.workers == 1
        is_on_host = is_alone and Block.suits(envs)
        self._host_loop = HostLoop(algo, envs, turns) if is_on_host else None  # type: ignore[arg-type]
        if not (is_alone and isinstance(back_end, InGraph)):
            self._loop = None
        elif self._loop is None or self._loop.steps is not back_end.calls.steps:
            most_calls = self.train_every // self.plan.train_every + 1
            self._loop = GraphLoop(algo, envs, turns, most_calls)  # type: ignore[arg-type]

    # In ordinary environments.

    def _needs_every_turn(self) -> bool:
        """A schedule may follow any counter, and an open `Logger` records each action."""
        extras = (self.noise_adder, self.exploration_strategy, self.algo_saving_scheduler)
        return (
            self._is_waiting
            or extras != (None, None, None)
            or self.algo.parameters.has_schedules
            or Logger().inited_flag
            or not (suits_loop(self.algo) and are_stock(self, "predict", "train"))
        )

    def _run_on_host(self, loop: HostLoop, turns: int) -> int:
        """Gives the turns that are then left in the open sample."""
        stepper, trains_at_each_store = self._stepper, self._store_every == self.train_every

        def should_pause() -> bool:
            return self.turns.is_wanted or stepper.should_pause()

        def calls_due() -> int | None:
            goes_on = trains_at_each_store and not self._is_block_over()
            return self._calls_due(self.step_count) if goes_on else None

        stepper.prepare()
        before = self.step_count
        with self.turns.held():  # Until the block is closed, the state is not fit to be seen.
            ended = loop.run(Block(self.train_envs, stepper.in_env), turns, should_pause, calls_due)
        turns += loop.samples * turns - (self.step_count - before) // self.stride
        self._note_block(before, loop.samples, loop.calls, ended)
        return turns

    def _note_block(self, first_step: int, samples: int, calls: int, ended: list[Episode]) -> None:
        if steps := self.step_count - first_step:
            self._status.update_info("predict_counter", steps)
        for method, count in (
            (self.algo.predict, steps // self.stride),
            (self.sample, samples),
            (self.algo.append_to_memory, samples),
            (self.train, calls),
        ):
            count_calls(method, count)
        self._stepper.announce(ended)

    # In a `TensorEnv`.

    def _turns_in_reach(self, loop: GraphLoop) -> int:
        left = self._in_strides((self.algo.last_step or 2**62) - self.step_count) // self.stride
        return max(min(left, loop.most_turns), 1)

    def _advance_in_graph(self, loop: GraphLoop, until: float) -> None:
        """One call for many samples and their updates, and one for the last sample's updates.

        The scaler may have to move between those two, as it would on the host.
        """
        self._stepper.prepare()
        scaling = self.algo.learner.memory.scaling  # type: ignore[attr-defined]
        if len(self.train_envs.log):  # They were taken one by one, before the run came here.
            self.algo.append_to_memory(self.train_envs.log.take())
        step, span, calls = self.step_count, self._steps_to_update(), 0
        steps_ahead, until = self.train_every - span, min(until, step + scaling.steps_until_refresh)
        reach, room, rounds = self._turns_in_reach(loop), loop.most_rounds, list[Round]()
        while True:
            turns = -(-span // self.stride)
            if is_cut := turns > reach:
                rounds += [] if rounds else [Round(0, reach)]
                break
            rounds.append(Round(calls, turns))
            step, reach, room = step + turns * self.stride, reach - turns, room - max(calls, 1)
            calls, span = self._calls_due(step), self.train_every
            if step >= until or room < max(calls, 1):
                break
        self._run(loop, rounds, steps_ahead)
        if not (is_cut and self._steps_to_update() < self.train_every):
            scaling.refresh()
            if calls:
                self._run(loop, [Round(calls, 0)])

    def _run(self, loop: GraphLoop, rounds: list[Round], steps_ahead: int = 0) -> None:
        before = self.step_count
        ended = loop.run(rounds, steps_ahead)
        samples = sum(each.turns > 0 for each in rounds) if loop.learns else 0
        self._note_block(before, samples, sum(each.calls for each in rounds), ended)


def training_envs(spec: Spec, maker: EnvMaker, env_spec: EnvSpec | None = None) -> VectorEnv:
    return VectorEnv(
        maker,
        spec.config["num_envs"],
        spec.config["env_workers"],
        seed=derive_seed(spec.seed, "training envs"),
        env_spec=env_spec,
        finds_masks=spec.config["action_masks"],
        summed=spec.config["sum_info"],
        ray_address=spec.address_of_envs,
    )
