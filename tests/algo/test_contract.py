import os
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.common import Role, TransitionData, save_episodes
from baconian.config import algorithm_names
from baconian.config.template import load_template
from baconian.core import EnvSpec
from baconian.testing import AlgorithmContract, MatchTarget
from baconian.testing.contract import differences, ops_without_gpu_kernel
from helpers import (
    LATENT_FOR_THE_CONTRACT,
    QUICK_REPLAY,
    REPLAY_FOR_THE_CONTRACT,
    ROLLOUTS_FOR_THE_CONTRACT,
    quick_train,
)
from toy_envs import Bandit, spaces

DEVICE = os.environ.get("BACONIAN_TEST_DEVICE")  # for the `gpu` tests
needs_gpu_build = pytest.mark.skipif(
    not tf.test.is_built_with_gpu_support(), reason="this TensorFlow has no GPU kernels"
)


def having(setting):
    """A `-large` spec differs from its small one only in sizes, which the tests set anyway."""
    names = [name for name in algorithm_names() if not name.endswith("-large")]
    return [name for name in names if setting in load_template(name).settings]


ON_POLICY, REPLAY, REGRESSING = having("kl_target"), having("n_step"), having("max_weight")
PLANNING, IMAGINING, LATENT = having("warm_start"), having("learner"), having("latent_size")
FIXED = ["bc", "td3-bc", "iql"]
REPLAY, REGRESSING = ([x for x in names if x not in FIXED] for names in (REPLAY, REGRESSING))
RECURRENT, CATEGORICAL = having("burn_in"), having("atoms")
DISCRETE = [name for name in REPLAY if "bounded" not in load_template(name).actions]


class Contract(AlgorithmContract):
    @pytest.mark.gpu
    @pytest.mark.skipif(not (DEVICE or tf.config.list_physical_devices("GPU")), reason="no GPU")
    def test_on_a_gpu_it_learns_what_the_cpu_can_load(self, algorithm):
        task, options = MatchTarget(self.discrete), {"device": DEVICE or "gpu", "out": "run"}
        with (
            self._train(algorithm, self.steps_to_learn, task, True, **options) as agent,
            baconian.load("run", env=task, device="cpu") as on_cpu,
        ):
            assert not differences(agent.algo, on_cpu.algo, [Role.MODEL])
            for each in (agent, on_cpu):
                assert each.evaluate(50).mean_return > 0.15 * MatchTarget.BLIND_RETURN


@pytest.mark.parametrize("algorithm", ON_POLICY)
class TestOnPolicy(Contract):
    config = ROLLOUTS_FOR_THE_CONTRACT
    steps_to_learn, steps_to_update = 8000, 256


@pytest.mark.parametrize(
    "algorithm", [x for x in REPLAY if x not in DISCRETE + RECURRENT + CATEGORICAL]
)
class TestReplay(Contract):
    config = REPLAY_FOR_THE_CONTRACT
    steps_to_learn, steps_to_update = 4000, 80


@pytest.mark.parametrize("algorithm", [x for x in CATEGORICAL if x not in LATENT])
class TestCategorical(Contract):
    """Each normalised layer takes seconds to build, so there is one."""

    config = MappingProxyType(TestReplay.config | {"hidden_sizes": [32], "atoms": 21})
    steps_to_learn, steps_to_update = 3000, 80


@pytest.mark.parametrize("algorithm", LATENT)
class TestLatent(Contract):
    config = LATENT_FOR_THE_CONTRACT
    steps_to_learn, steps_to_update = 2000, 80


@pytest.mark.parametrize("algorithm", RECURRENT)
class TestRecurrent(Contract):
    config = MappingProxyType(
        TestReplay.config
        | {"recurrent_size": 8, "batch_size": 8, "sequence_length": 4, "burn_in": 1}
    )
    steps_to_learn, steps_to_update = 3000, 80


@pytest.mark.parametrize("algorithm", DISCRETE)
class TestDiscreteReplay(Contract):
    config = MappingProxyType(
        {"hidden_sizes": [32], "batch_size": 32, "warm_up_steps": 64, "replay_size": 1000}
        | {"target_update_every": 4, "gamma": 0.5, "learning_rate": 0.005, "bonus_scale": 0.1}
    )
    discrete, steps_to_learn, steps_to_update = True, 2000, 80


@pytest.mark.parametrize("algorithm", REGRESSING)
class TestRegression(Contract):
    config = MappingProxyType(
        {"hidden_sizes": [32], "rollout_steps": 400, "replay_size": 600, "batch_size": 64}
        | {"actor_train_iter": 50, "critic_train_iter": 20, "gamma": 0.5, "actor_lr": 0.003}
        | {"action_std": 0.2}  # The default is wider than the whole range of targets.
    )
    steps_to_learn, steps_to_update = 6000, 400


def noisy_log(env):
    """The name of a file of 1,000 steps, whose actions scatter around the targets of `env`."""
    task = env() if callable(env) else type(env.unwrapped)()  # The run's own must stay unplayed.
    rng = np.random.default_rng(0)
    spec = EnvSpec(task.observation_space, task.action_space)
    steps, path = TransitionData(spec), Path(f"{type(task).__name__}.npz")
    if path.exists():
        return str(path)
    for seed in range(200):
        state, done = task.reset(seed=seed)[0].copy(), False
        while not done:
            aim = task._target + rng.normal(0, 0.2, spec.action_shape)
            action = spec.action_space.clip(aim)
            new_state, reward, done, *_ = task.step(action)
            steps.append(state, action, new_state.copy(), done, reward)
            state = new_state.copy()
    save_episodes(path, steps)
    return str(path)


@pytest.mark.parametrize("algorithm", FIXED)
class TestFixedData(Contract):
    """Their steps are updates, and only their evaluations play in the task."""

    config = MappingProxyType(
        {"hidden_sizes": [32, 32], "batch_size": 64, "train_iter": 10, "gamma": 0.5}
        | {"actor_lr": 0.003}
    )
    steps_to_learn, steps_to_update = 2000, 20

    def _train(self, algorithm, steps, env, compiled=False, config=None, **options):
        config = {"data": noisy_log(env), **(config or {})}
        return super()._train(algorithm, steps, env, compiled, config=config, **options)


SMALL_MODEL = {
    **{"model_hidden_sizes": [8], "ensemble_size": 2, "reward_hidden_sizes": [32]},
    **{"warm_up_steps": 40, "model_train_every": 20, "dynamics_model_train_iter": 100},
    **{"model_lr": 0.01, "eval_episodes": 1},
}


@pytest.mark.parametrize("algorithm", PLANNING)
class TestPlanning(Contract):
    config = MappingProxyType(SMALL_MODEL | {"horizon": 2})
    steps_to_learn, steps_to_update = 400, 40


@pytest.mark.parametrize("algorithm", [name for name in IMAGINING if name != "me-ppo"])
class TestImaginedReplay(Contract):
    learner = MappingProxyType(
        {"hidden_sizes": [32, 32], "batch_size": 32, "replay_size": 1000, "gamma": 0.5}
        | {"actor_lr": 0.003, "critic_lr": 0.003, "temperature": 0.1, "final_lr_fraction": 0.05}
    )
    config = MappingProxyType(
        SMALL_MODEL
        | {
            "model": "linear",
            "rollouts": 200,
            "model_free_algo_train_iter": 30,
            "learner_config": learner,
        }
    )
    steps_to_learn, steps_to_update = 400, 40


@pytest.mark.parametrize("algorithm", ["me-ppo"])
class TestImaginedOnPolicy(Contract):
    config = MappingProxyType(
        SMALL_MODEL
        | {"train_every": 40, "rollouts": 128, "rollout_length": 2, "policy_rounds": 4}
        | {"learner_config": {"hidden_sizes": [16], "batch_size": 64, "gamma": 0.5}}
    )
    steps_to_learn, steps_to_update = 600, 40


def test_the_contract_covers_the_registry():
    small = {name.removesuffix("-large") for name in algorithm_names()}
    assert {*ON_POLICY, *REPLAY, *REGRESSING, *PLANNING, *IMAGINING, *FIXED} == small


def test_every_option_of_replay_resumes_bit_for_bit_under_xla():
    config = {**QUICK_REPLAY, "xla": True, "prioritised": True, "n_step": 3, "num_envs": 2}
    config |= {"replay_size": 50, "action_noise_type": "ou", "bonus": "rnd", "eval_every": 0}
    options = {"config": config, "quiet": True}
    with baconian.train("td3", "Pendulum-v1", 160, **options) as unbroken:
        with baconian.train("td3", "Pendulum-v1", 1, out="run", **options) as stopped:
            stopped.algo.planned_steps = 160
            stopped.learn(76)
        with baconian.resume("run", 160, quiet=True) as resumed:
            assert not differences(
                unbroken.algo, resumed.algo, [Role.MODEL, Role.LEARNER, Role.BULK]
            )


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


@needs_gpu_build
def test_prioritised_replay_of_choices_has_gpu_kernels():
    config = {**QUICK_REPLAY, "prioritised": True}
    options = {"config": config, "device": "/cpu:1", "quiet": True}
    with baconian.train("dqn", "Blackjack-v1", 40, **options) as agent:
        assert ops_without_gpu_kernel(agent.algo.workspace.graph) == set()
