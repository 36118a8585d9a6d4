import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.config import algorithm_names
from baconian.testing import AlgorithmContract, MatchTarget
from baconian.testing.contract import ops_without_gpu_kernel
from helpers import quick_train
from toy_envs import Bandit, spaces

needs_gpu_build = pytest.mark.skipif(
    not tf.test.is_built_with_gpu_support(), reason="this TensorFlow has no GPU kernels"
)


@pytest.mark.parametrize("algorithm", algorithm_names())
class TestRegistry(AlgorithmContract):
    pass


@needs_gpu_build
def test_the_kernel_check_looks_inside_functions():
    with tf.Graph().as_default() as graph:
        tf.function(tf.strings.upper)(tf.constant("a"))
    assert ops_without_gpu_kernel(graph) == {"StringUpper"}


@needs_gpu_build
@pytest.mark.parametrize("actions", [spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)], ids=str)
def test_discrete_policies_have_gpu_kernels(actions):
    with quick_train(Bandit(spaces.Discrete(2), actions), 64, device="/cpu:1") as agent:
        assert ops_without_gpu_kernel(agent.algo.workspace.graph) == set()


@pytest.mark.gpu
@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="no GPU")
@pytest.mark.parametrize("algorithm", algorithm_names())
def test_learns_on_a_gpu_and_loads_on_the_cpu(algorithm):
    observations = np.linspace(-1, 1, 5)[:, None]
    with baconian.train(algorithm, MatchTarget, 30_000, out="run", device="gpu") as agent:
        assert agent.evaluate(50).mean_return > 0.15 * MatchTarget.BLIND_RETURN
        with baconian.load("run", device="cpu") as on_cpu:
            expected = agent.predict(observations)
            np.testing.assert_allclose(on_cpu.predict(observations), expected, atol=1e-2)
