"""What every algorithm promises, as test methods for pytest."""

import functools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels

from baconian.common.state import Role, take_snapshot
from baconian.config.spec import template_of
from baconian.experiment import AgentHandle, load, resume, train
from baconian.testing.tasks import MatchTarget

_OBSERVATIONS = np.linspace(-1, 1, 9, dtype=np.float32)[:, None]
_LEARNED = (Role.MODEL, Role.LEARNER)


class AlgorithmContract:
    """Derive a test class from this, and parametrise it with `algorithm`:

    ```
    @pytest.mark.parametrize("algorithm", ["my_module:MyAlgorithm"])
    class TestMine(AlgorithmContract):
        pass
    ```
    """

    config: ClassVar[Mapping[str, Any]] = {}
    discrete: ClassVar[bool] = False
    """Whether to use the task's discrete actions."""
    steps_to_learn: ClassVar[int] = 30_000
    steps_to_update: ClassVar[int] = 2_500
    """Enough steps for at least one update."""

    def test_learns_a_task_with_a_known_answer(self, algorithm: str) -> None:
        with self._train(algorithm, self.steps_to_learn, compiled=True) as agent:
            assert agent.evaluate(50).mean_return > 0.15 * MatchTarget.BLIND_RETURN

    def test_a_seed_decides_every_bit_and_a_copy_takes_them_over(self, algorithm: str) -> None:
        first, again, other = (self._train(algorithm, seed=seed) for seed in (0, 0, 1))
        with first, again, other:
            assert not differences(first.algo, again.algo)
            assert differences(first.algo, other.algo, [Role.MODEL])

            other.algo.copy_from(first.algo)
            assert not differences(first.algo, other.algo, _LEARNED)
            copied = first.predict(_OBSERVATIONS)
            first.learn(self.steps_to_update)
            assert differences(first.algo, other.algo, [Role.MODEL])
            np.testing.assert_array_equal(other.predict(_OBSERVATIONS), copied)

    def test_a_moved_checkpoint_gives_the_same_agent(self, algorithm: str, tmp_path: Path) -> None:
        with self._train(algorithm) as saved:
            saved.save(tmp_path / "saved")
            with load((tmp_path / "saved").rename(tmp_path / "moved [1] é")) as loaded:
                assert not differences(saved.algo, loaded.algo)
                for greedy in (True, False):
                    actions = [agent.predict(_OBSERVATIONS, greedy) for agent in (saved, loaded)]
                    np.testing.assert_array_equal(*actions)

    def test_resuming_changes_nothing(self, algorithm: str, tmp_path: Path) -> None:
        whole, parts = tmp_path / "whole", tmp_path / "parts"
        stop = self.steps_to_update // 5 * 5 + 2  # inside an episode
        with self._train(algorithm, steps=1, out=parts) as stopped:
            stopped.algo.planned_steps = 2 * stop  # as if it had set out for the whole length
            stopped.learn(stop - stopped.step)
        unbroken = self._train(algorithm, 2 * stop, out=whole)
        with unbroken, resume(parts, 2 * stop, env=self._env, quiet=True) as resumed:
            # The stop added an evaluation, which only the state of testing may show.
            changed = differences(unbroken.algo, resumed.algo)
            assert not [path for path in changed if not path.startswith(("testing_", "status/"))]
        assert (whole / "episodes.csv").read_text() == (parts / "episodes.csv").read_text()

    def test_the_graph_stays_as_built_on_its_device(self, algorithm: str, tmp_path: Path) -> None:
        with self._train(algorithm, steps=1, device="/device:CPU:1") as agent:
            graph = agent.algo.workspace.graph
            size = len(graph.get_operations())
            agent.learn(self.steps_to_update).evaluate(1, deterministic=False)
            agent.algo.save(0, tmp_path)
            agent.algo.load(tmp_path)
            agent.algo.copy_from(agent.algo)
            assert graph.finalized
            assert len(graph.get_operations()) == size

            # Constants and reads of variables go to the device of what they serve.
            placed = [
                op for op in graph.get_operations() if op.type not in ("Const", "ReadVariableOp")
            ]
            assert {op.device for op in placed} == {"/device:CPU:1"}
            if tf.test.is_built_with_gpu_support():  # Other builds register no GPU kernel at all.
                assert ops_without_gpu_kernel(graph) == set()

    @property
    def _env(self) -> Any:
        return functools.partial(MatchTarget, self.discrete)

    def _train(
        self, algorithm: str, steps: int | None = None, compiled: bool = False, **options: Any
    ) -> AgentHandle:
        """Unless `compiled`, it spares XLA's seconds of compiling, where a setting allows that."""
        plain = {"xla": False} if "xla" in template_of(algorithm).settings and not compiled else {}
        config = {"eval_every": 0, **plain, **self.config}
        options = {"device": "cpu", "quiet": True, "config": config, **options}
        return train(algorithm, self._env, steps or self.steps_to_update, **options)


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
    definition = graph.as_graph_def()
    bodies = [definition.node, *(function.node_def for function in definition.library.function)]
    return {
        op
        for op in {node.op for body in bodies for node in body}
        if not any(
            kernel.device_type in ("GPU", "DEFAULT")
            for kernel in kernels.get_registered_kernels_for_op(op).kernel
        )
    }
