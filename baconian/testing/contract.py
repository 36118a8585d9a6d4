"""What every algorithm promises, as test methods for pytest."""

import functools
import math
import re
import shutil
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels

from baconian.common.error import NonFiniteError, UsageError
from baconian.common.state import Role, take_snapshot, walk
from baconian.config.spec import template_of
from baconian.envs.maker import EnvSource
from baconian.experiment import AgentHandle, Callback, EvaluationResult, resume, train
from baconian.experiment.callbacks import RunControl
from baconian.testing.tasks import AwkwardMatch, MatchTarget
from baconian.tf.devices import op_types
from baconian.tf.variables import VariablesSlot

_OBSERVATIONS = np.linspace([[99], [100]], [[101], [100]], 9)
_LEARNED = (Role.MODEL, Role.LEARNER)
_SECOND_CPU = "/device:CPU:1"
_STATE_OF_TESTING = re.compile(r"(^|/)((testing|training_env)_[^/]*|status)/")  # at any depth


class AlgorithmContract:
    """Derive a test class from this, and parametrise it with `algorithm`:

    ```
    @pytest.mark.parametrize("algorithm", ["my_module:MyAlgorithm"])
    class TestMine(AlgorithmContract):
        pass
    ```
    """

    config: ClassVar[Mapping[str, Any]] = {}
    """Settings for every run. Each has one environment, whatever this says."""
    discrete: ClassVar[bool] = False
    """Whether to use the task's discrete actions."""
    steps_to_learn: ClassVar[int] = 30_000
    steps_to_update: ClassVar[int] = 2_500
    """Enough steps for at least one update."""

    def test_learns_a_task_with_a_known_answer(self, algorithm: str) -> None:
        task = functools.partial(MatchTarget, self.discrete)
        with self._train(algorithm, self.steps_to_learn, task, compiled=True) as agent:
            assert agent.evaluate(50).mean_return > 0.15 * MatchTarget.BLIND_RETURN
            self._check_that_nan_weights_give_no_action(agent)

    def test_seeding_resuming_saving_and_copying_keep_every_bit_and_the_graph(
        self, algorithm: str, tmp_path: Path
    ) -> None:
        """One test, so that its checks share agents: building them takes most of the time."""
        with self._start(algorithm, out=tmp_path / "run") as agent:
            self._learn_until_stop(agent)
            moved = shutil.copytree(tmp_path / "run", tmp_path / "moved [1] é")
            with resume(moved, self._stop, env=self._env, device="cpu", quiet=True) as resumed:
                self._check_that_it_is_the_same_agent(agent, resumed)
                self._check_that_resuming_changes_nothing(algorithm, resumed, moved)
            self._check_that_values_arrive_as_given_or_are_refused(agent)

            with self._start(algorithm, seed=1, device=_SECOND_CPU) as other:
                size_as_built = len(other.algo.workspace.graph.get_operations())
                self._learn_until_stop(other)
                assert differences(agent.algo, other.algo, [Role.MODEL]), "The seed has no effect."
                self._check_that_a_copy_is_equal_and_separate(agent, other)
                self._check_that_the_graph_stays_as_built(other, size_as_built, tmp_path)
            self._check_that_nan_weights_give_no_action(agent)

    def _check_that_it_is_the_same_agent(self, saved: AgentHandle, loaded: AgentHandle) -> None:
        assert not differences(saved.algo, loaded.algo)
        for greedy in (True, False):
            actions = [agent.predict(_OBSERVATIONS, greedy) for agent in (saved, loaded)]
            np.testing.assert_array_equal(*actions)

    def _check_that_resuming_changes_nothing(
        self, algorithm: str, resumed: AgentHandle, parts: Path
    ) -> None:
        """The two runs share only their seed, so this also shows that it decides every bit.

        The unbroken one trains in an object, and is looked at in every way meanwhile.
        """
        whole, nosy = parts.with_name("whole"), _Nosy(self._env())
        tests = {"eval_every": self._stop, "eval_episodes": 2}
        options: dict[str, Any] = {"callbacks": nosy, "config": tests}
        resumed.learn(self._stop)
        with self._train(algorithm, 2 * self._stop, nosy, out=whole, **options) as unbroken:
            taken = unbroken.step if unbroken.experiment.agent.plan.takes_steps else 0
            assert nosy.steps > taken, "It trained elsewhere."
            # Evaluations and looks may show only in the state of testing.
            changed = differences(unbroken.algo, resumed.algo)
            assert not [path for path in changed if not _STATE_OF_TESTING.search(path)]
            assert unbroken.evaluate(1, 0, False, self._env) == resumed.evaluate(1, 0, False)
        assert (whole / "episodes.csv").read_text() == (parts / "episodes.csv").read_text()

    def _check_that_values_arrive_as_given_or_are_refused(self, agent: AgentHandle) -> None:
        observations = _OBSERVATIONS.copy()
        agent.reset()
        actions = agent.predict(observations)
        as_returned = actions.copy()
        agent.predict(observations[::-1])
        np.testing.assert_array_equal(observations, _OBSERVATIONS)
        np.testing.assert_array_equal(actions, as_returned)
        for use, misfit in (
            (agent.predict, observations.transpose(0, 2, 1)),
            (agent.predict, observations.astype(str)),
            (lambda env: agent.evaluate(1, env=env), MatchTarget(self.discrete)),
        ):
            try:
                use(misfit)
            except UsageError:
                continue
            raise AssertionError(f"{misfit} does not fit the agent, and was taken.")

    def _check_that_a_copy_is_equal_and_separate(
        self, source: AgentHandle, copy: AgentHandle
    ) -> None:
        copy.algo.copy_from(source.algo)
        assert not differences(source.algo, copy.algo, _LEARNED)
        for agent in (source, copy):
            agent.reset()
        copied = source.predict(_OBSERVATIONS)
        source.learn(self.steps_to_update)
        assert differences(source.algo, copy.algo, [Role.MODEL])
        np.testing.assert_array_equal(copy.predict(_OBSERVATIONS), copied)

    def _check_that_the_graph_stays_as_built(
        self, agent: AgentHandle, size_as_built: int, folder: Path
    ) -> None:
        agent.evaluate(1, deterministic=False)
        agent.algo.save(0, folder / "models")
        agent.algo.load(folder / "models")
        agent.algo.copy_from(agent.algo)
        graph = agent.algo.workspace.graph
        assert graph.finalized
        assert len(graph.get_operations()) == size_as_built

        # Constants and reads of variables go to the device of what they serve.
        placed = [op for op in graph.get_operations() if op.type not in ("Const", "ReadVariableOp")]
        assert {op.device for op in placed} == {_SECOND_CPU}
        # TensorFlow would keep one on the host, and so copy it in every call on a GPU.
        variables = (op for op in placed if op.type == "VarHandleOp")
        assert not [op.name for op in variables if op.get_attr("dtype") == tf.int32]
        if tf.test.is_built_with_gpu_support():  # Other builds register no GPU kernel at all.
            assert ops_without_gpu_kernel(graph) == set()

    def _check_that_nan_weights_give_no_action(self, agent: AgentHandle) -> None:
        slots = (slot for _, slot in walk(agent.algo.declare_state(), [Role.MODEL]))
        weights = [slot for slot in slots if isinstance(slot, VariablesSlot)]
        spoilt = [
            {key: x * np.nan if x.dtype.kind == "f" else x for key, x in values.items()}
            for values in VariablesSlot.read_all(weights)
        ]
        VariablesSlot.write_all(weights, spoilt)
        observation = np.zeros(agent.algo.env_spec.obs_shape)
        for greedy in (True, False) if any(spoilt) else ():
            try:
                action = agent.predict(observation, greedy)
            except NonFiniteError:
                continue
            raise AssertionError(f"Weights that are NaN gave the action {action}.")

    @property
    def _stop(self) -> int:
        """A step after the first update, inside an episode."""
        return math.ceil(self.steps_to_update / 5) * 5 + 2

    def _start(self, algorithm: str, **options: Any) -> AgentHandle:
        """An agent one step into a run that is to stop halfway."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Too few steps")
            agent = self._train(algorithm, 1, self._env, **options)
        agent.algo.planned_steps = 2 * self._stop
        return agent

    def _learn_until_stop(self, agent: AgentHandle) -> None:
        agent.learn(self._stop - agent.step)

    @property
    def _env(self) -> Any:
        return functools.partial(AwkwardMatch, self.discrete)

    def _train(
        self,
        algorithm: str,
        steps: int,
        env: EnvSource,
        compiled: bool = False,
        **options: Any,
    ) -> AgentHandle:
        """Unless `compiled`, it spares XLA's seconds of compiling, where a setting allows that."""
        plain = {"xla": False} if "xla" in template_of(algorithm).settings and not compiled else {}
        config = {"eval_every": 0, **plain, **self.config, "num_envs": 1}
        config |= options.pop("config", {})
        options = {"device": "cpu", "quiet": True, "config": config, **options}
        return train(algorithm, env, steps, **options)


class _Nosy(gymnasium.Wrapper[Any, Any, Any, Any], Callback):
    """Asks the learning agent for actions, as a callback and from inside the environment."""

    steps, _algo = 0, None

    def on_episode(self, run: RunControl, total_reward: float, length: int) -> None:
        self._meet(run)

    def on_evaluation(self, run: RunControl, result: EvaluationResult) -> None:
        self._meet(run)  # A run from fixed data has no other episodes.

    def step(self, action: Any) -> Any:
        self.steps += 1
        if self.steps % 31 == 0:
            self._look()
        return super().step(action)

    def _meet(self, run: RunControl) -> None:
        if self._algo is None:
            self._algo = run.algo
            self._look()

    def _look(self) -> None:
        if self._algo is not None:
            for greedy in (True, False):
                self._algo.predict(_OBSERVATIONS[0], deterministic=greedy)


def differences(first: Any, second: Any, roles: Collection[Role] = tuple(Role)) -> list[str]:
    """The paths at which the states of two objects differ by as much as a bit."""
    ours, theirs = (take_snapshot(obj.declare_state(), roles) for obj in (first, second))
    return [
        f"{path}/{key}"
        for path, values in ours.items()
        for key, value in values.items()
        if key not in theirs[path] or not np.array_equal(value, theirs[path][key])
    ]


def ops_without_gpu_kernel(graph: tf.Graph) -> set[str]:
    """The op types in `graph`, function bodies included, that a GPU could not run."""
    return {
        op
        for op in op_types(graph)
        if not any(
            kernel.device_type in ("GPU", "DEFAULT")
            for kernel in kernels.get_registered_kernels_for_op(op).kernel
        )
    }
