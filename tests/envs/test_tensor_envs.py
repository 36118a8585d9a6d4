"""Tasks written in TensorFlow ops: as gymnasium environments, and inside the training loop."""

import copy
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.utils.env_checker import check_env

import baconian
from baconian._tasks import CLASSIC_TASKS
from baconian.common import error
from baconian.common.state import Role, take_snapshot
from baconian.envs import Sampler, TensorEnv, VectorEnv
from baconian.envs.sampler import RandomActor
from baconian.experiment import Callback, spec_agent
from baconian.testing.contract import differences
from baconian.tf import draws
from helpers import rows_of

QUIET = {"eval_episodes": 0, "hidden_sizes": [8], "batch_size": 8}
REPLAY = {**QUIET, "warm_up_steps": 16, "replay_size": 64}
ROLLOUT = {**QUIET, "rollout_steps": 48, "policy_train_iter": 1, "value_func_train_iter": 1}


class Corridor(TensorEnv):
    """Walk right from a random one of the first cells. The wall on the left is masked."""

    max_episode_steps = 6
    pay = 1.0

    def __init__(self):
        self.observation_space = Dict(cell=Discrete(6), noise=Box(0, 1, (2,)))
        self.action_space = Discrete(3, start=-1)

    def reset_batch(self, count, key):
        return {"cell": draws.integers([count], key, 3), "noise": draws.uniform([count, 2], key, 1)}

    def step_batch(self, state, actions, key):
        cell = state["cell"] + actions
        new = {"cell": cell, "noise": draws.uniform(tf.shape(state["noise"]), key)}
        return new, self.pay * tf.cast(actions, tf.float32), cell >= 5, {"cell": cell, "one": 1.0}

    def allowed_actions(self, state):
        return tf.range(-1, 2) + state["cell"][:, None] >= 0


def train(algorithm, env, steps, config, **options):
    return baconian.train(algorithm, env, steps, config=config, quiet=True, **options)


@pytest.mark.parametrize("env_id", CLASSIC_TASKS)
def test_a_classic_task_starts_and_steps_as_gymnasiums_does(env_id):
    ours, theirs = gymnasium.make(f"baconian/{env_id}"), gymnasium.make(env_id).unwrapped
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert ours.spec.max_episode_steps == gymnasium.spec(env_id).max_episode_steps
    starts = [np.array([env.reset(seed=s)[0] for s in range(300)]) for env in (ours, theirs)]
    np.testing.assert_allclose(*(x.mean(0) for x in starts), atol=0.3 * starts[1].std(0).max())
    np.testing.assert_allclose(*(x.std(0) for x in starts), rtol=0.25)

    task, space, ends = ours.unwrapped, theirs.action_space, 0
    space.seed(0)
    observation = task.reset(seed=0)[0]
    for step in range(600):
        action = space.sample()
        if env_id.startswith(("Mountain", "Acrobot")) and step % 10:  # Swinging reaches the goal.
            swing = np.sign(observation[-1])
            action = int(swing + 1) if isinstance(space, Discrete) else swing[None]
        theirs.reset()
        theirs.state = task.as_original(observation.astype(float))
        expected, (observation, *outcome) = theirs.step(action), task.step(action)
        np.testing.assert_allclose(observation, expected[0], atol=2e-4, rtol=1e-4)
        assert outcome[:2] == [pytest.approx(expected[1], abs=1e-4), expected[2]]
        if outcome[1]:
            observation, ends = task.reset()[0], ends + 1
    assert ends or env_id == "Pendulum-v1"


def test_it_is_an_ordinary_environment():
    env = Corridor()
    observation, info = env.reset(seed=0)
    assert info["action_mask"].tolist() == [observation["cell"] > 0, 1, 1]
    twin, steps = copy.deepcopy(env), [env.step(0) for _ in range(6)]
    assert [step[3] for step in steps] == [False] * 5 + [True]
    assert steps[0][4]["cell"] == observation["cell"] == env.present_state()["cell"]
    np.testing.assert_array_equal(twin.step(0)[0]["noise"], steps[0][0]["noise"])
    assert len({tuple(step[0]["noise"]) for step in steps}) == 6

    env.pay = 3.0
    env.reset()
    assert env.step(1)[1] == 3
    shown = gymnasium.make("baconian/Pendulum-v1", render_mode="rgb_array")
    check_env(shown.unwrapped, skip_render_check=True)
    shown.reset()
    assert shown.render().shape == (500, 500, 3)


def test_a_batch_resets_each_episode_apart_and_keeps_its_last_observation():
    envs = VectorEnv(Corridor(), 5, seed=0)
    steps = Sampler.sample(envs, RandomActor(envs.env_spec, 0), 400)
    cells, new_cells = steps.state_set["cell"], steps.new_state_set["cell"]
    np.testing.assert_array_equal(new_cells, cells + steps.action_set)
    np.testing.assert_array_equal(steps.terminated_set, new_cells == 5)
    np.testing.assert_array_equal(steps("mask_set")[:, 0], cells > 0)
    episodes = [each for each in steps.split_episodes() if each.done_set[-1]]
    assert {len(each) for each in episodes if each.truncated_set[-1]} == {6}
    assert {each.state_set["cell"][0] for each in episodes} == {0, 1, 2}


@pytest.mark.filterwarnings("error:XLA cannot")
@pytest.mark.parametrize(
    ("algorithm", "env", "config"),
    [
        ("ppo", Corridor, {**ROLLOUT, "num_envs": 3}),
        ("dqn", Corridor, {**REPLAY, "num_envs": 2, "prioritised": True, "target_update_every": 5}),
        (
            "td3",
            "baconian/Pendulum-v1",
            {**REPLAY, "num_envs": 3, "train_every": 2, "train_iter": 1, "action_noise_type": "ou"},
        ),
        (
            "rsvg",
            "baconian/Pendulum-v1",
            {
                **REPLAY,
                "recurrent_size": 4,
                "sequence_length": 4,
                "burn_in": 1,
                "train_every": 50,
                "train_iter": 1,
                "xla": False,
            },
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_loop_in_the_graph_learns_what_the_hosts_does_and_resumes_exactly(
    algorithm, env, config, monkeypatch
):
    config, given = {**config, "sum_info": ["one"], "log_every": 100}, {}
    if not isinstance(env, str):
        given = {"env": env}

    class StopAtFirstEnd(Callback):
        def on_checkpoint(self, run, path):
            shutil.copytree("whole", f"at-{run.step}", ignore=shutil.ignore_patterns("*lock*"))

    options = {"out": "whole", "callbacks": StopAtFirstEnd()}
    with train(algorithm, env, 230, {**config, "checkpoint_every": 70}, **options) as whole:
        assert whole.experiment.agent._loop.learns == (algorithm in ("dqn", "td3"))
        first = min(Path().glob("at-*"), key=lambda path: int(path.name[3:]))
        with baconian.resume(first, 151, quiet=True, **given) as parts:
            assert not differences(
                whole.algo,
                parts.learn(230 - parts.step).algo,
                [Role.MODEL, Role.LEARNER, Role.BULK],
            )
        assert (first / "episodes.csv").read_text() == Path("whole/episodes.csv").read_text()

        monkeypatch.setattr(spec_agent, "suits_loop", lambda algo: False)
        with train(algorithm, env, 230, {**config, "xla": False}, out="host") as host:
            assert host.experiment.agent._loop is None
            ours, theirs = (
                take_snapshot(x.algo.declare_state(), [Role.MODEL]) for x in (whole, host)
            )
    for path, values in ours.items():
        for key, value in values.items():
            if isinstance(value, np.ndarray):
                np.testing.assert_allclose(value, theirs[path][key], atol=2e-4, err_msg=path)
    if env is Corridor:
        episodes = rows_of("whole/episodes.csv")
        assert episodes == rows_of("host/episodes.csv")
        assert all(float(row["info/one"]) == int(row["length"]) for row in episodes)


def test_a_changed_setting_or_task_takes_effect_and_a_nan_is_named():
    env = Corridor()
    config = {**REPLAY, "xla": False, "scale_observations": False, "epsilon_final": 1.0}
    with train("dqn", env, 60, config, out="run") as agent:  # Standing still would earn nothing.
        agent.algo.parameters.set("learning_rate", 0.0)
        env.pay, before = 100.0, agent.algo.q_values(env.reset(seed=0)[0])
        agent.learn(60)
        np.testing.assert_array_equal(agent.algo.q_values(env.reset(seed=0)[0]), before)
        assert max(abs(float(row["return"])) for row in rows_of("run/episodes.csv")) >= 100
        env.pay = np.nan
        with pytest.raises(error.NonFiniteError, match="At step 121, the reward from step is nan"):
            agent.learn(60)


def test_an_empty_mask_is_blamed_on_the_step_that_gave_it():
    class DeadEnd(Corridor):
        def reset_batch(self, count, key):
            return super().reset_batch(count, key) | {"cell": tf.zeros([count], tf.int32)}

        def allowed_actions(self, state):
            return (tf.range(-1, 2) > 0) & (state["cell"][:, None] < 4)

    for env in (DeadEnd, lambda: gymnasium.Wrapper(DeadEnd())):
        with pytest.raises(error.UsageError, match="At step 7, the action mask from step allows"):
            train("ppo", env, 48, {**ROLLOUT, "xla": False, "num_envs": 2})


def test_an_op_that_xla_lacks_falls_back_to_the_plain_graph_and_says_so_once():
    class Hosted(Corridor):
        def step_batch(self, state, actions, key):
            new, rewards, terminated, _ = super().step_batch(state, actions, key)
            return (
                new,
                tf.reshape(tf.numpy_function(np.sign, [rewards], tf.float32), [-1]),
                terminated,
            )

    with pytest.warns(UserWarning, match="XLA cannot compile the op PyFunc") as warned:
        train("dqn", Hosted, 100, REPLAY).close()
    assert len(warned) == 1


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda s, a: (s, 1.0), r"must return \(state, rewards, terminated\)"),
        (lambda s, a: (s, 1.0, False, a > 0), "dict of metrics"),
        (lambda s, a: (s["cell"], 1.0, False), "must have the form of reset_batch's"),
        (lambda s, a: (s, s["noise"], False), r"rewards .* the shape \(2,\), not \(2, 2\)"),
        (lambda s, a: (s, 1.0 if a[0] > 0 else 0.0, False), "neither Python's if nor NumPy"),
        (lambda s, a: (s, tf.random.uniform([2]), False), "draws from tf.random"),
    ],
)
def test_a_mistake_in_a_step_is_named(step, message):
    class Faulty(Corridor):
        def step_batch(self, state, actions, key):
            return step(state, actions)

    with pytest.raises(error.UsageError, match=message):
        VectorEnv(Faulty(), 2).init()
