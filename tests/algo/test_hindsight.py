"""Hindsight replay on goal tasks."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import baconian
from baconian.algo import DQN
from baconian.algo.memory.goal_function import GoalFunction
from baconian.algo.memory.hindsight import Hindsight
from baconian.algo.memory.sources import Moment
from baconian.common.error import InappropriateParameterSetting, NonFiniteError
from baconian.common.spaces import from_gymnasium
from baconian.common.state import restore, take_snapshot
from baconian.config.spec import Spec, resolve_spec
from baconian.core.env import EnvSpec
from baconian.envs import TensorEnv
from baconian.envs.goals import goal_functions_of
from baconian.envs.vector import VectorEnv
from baconian.testing import FlipBits, ScaledReward
from baconian.tf import draws
from helpers import QUICK_REPLAY, change, new_algo, run_python, steps_of, weights_of

BITS = "baconian.testing:FlipBits-v0"
LINE = spaces.Box(-np.inf, np.inf, (1,), np.float64)
FAR = 100  # the goal that the steps below were taken for


def cost(achieved, desired, info):
    return -np.abs(achieved - desired).sum(axis=-1)


def matches(achieved, desired, info):
    return (achieved == desired).all(axis=-1)


def goal_spec(goal=LINE):
    return EnvSpec(spaces.Dict(achieved_goal=goal, desired_goal=goal), spaces.Discrete(2))


def walker(*functions, goal=LINE, **settings):
    settings = {"hindsight_share": 1, "n_step": 1, "batch_size": 2, **settings}
    dqn = new_algo(DQN, goal_spec(goal), **settings)
    dqn.use_hindsight(*functions or [cost])
    return dqn


def walk(dqn, *moves, shown=lambda place: [place]):
    """Each move is an environment, the place that it leaves for the next, and perhaps its end."""

    def step(env, place, end=None):
        sights = [
            {"achieved_goal": shown(x), "desired_goal": shown(FAR)} for x in (place, place + 1)
        ]
        return sights[0], 0, sights[1], bool(end), place + 1 - FAR, end == "cut"

    steps = steps_of(dqn.env_spec, *(step(*move) for move in moves))
    steps.env_index_set[:] = [move[0] for move in moves]
    dqn.append_to_memory(steps)


def relabelled(dqn):
    """The columns of many relabelled steps."""
    fed = dqn.learner.goals.source.feed(256, (0, 0))
    return dqn.replay_buffer.layout.split(fed["relabelled"][fed["is_relabelled"]])


def pairs(dqn):
    """Which places are left for which goals."""
    return set(map(tuple, relabelled(dqn).states.tolist()))


def run(env=BITS, steps=48, algorithm="dqn", out=None, **settings):
    config = {**QUICK_REPLAY, "replay_size": 100, "eval_episodes": 0, "threads": 1, **settings}
    return baconian.train(algorithm, env, steps, config=config, quiet=True, out=out)


def uses_hindsight(agent):
    with agent:
        return isinstance(agent.algo.learner.goals.source, Hindsight)


def test_the_scaler_keeps_new_goals_apart_where_the_tasks_own_hardly_differ(workspace):
    dqn, rng = walker(replay_size=100, scale_observations=True), np.random.default_rng(0)
    for _ in range(8):
        goal = FAR + 0.1 * rng.random()
        walk(dqn, *((0, x) for x in range(5)), shown=lambda x, g=goal: [g if x == FAR else x])
    seen = dqn.observations({"achieved_goal": [[0], [0]], "desired_goal": [[1], [5]]})
    assert seen[0, 1] < seen[1, 1]


def test_goals_come_from_later_in_the_same_episode_as_the_table_fills_and_turns_over(workspace):
    dqn = walker(replay_size=5)
    walk(dqn, (0, 0), (1, 10), (0, 1, "cut"))
    assert pairs(dqn) == {(0, 1), (0, 2), (1, 2), (10, 11)}
    walk(dqn, (1, 11), (0, 2))
    assert pairs(dqn) == {(0, 1), (0, 2), (1, 2), (10, 11), (10, 12), (11, 12), (2, 3)}
    walk(dqn, (1, 12, "fall"), (0, 3))
    expected = {(1, 2), (11, 12), (11, 13), (12, 13), (2, 3), (2, 4), (3, 4)}
    assert pairs(dqn) == expected

    steps = relabelled(dqn)
    place, goal = steps.states.T
    np.testing.assert_array_equal(steps.new_states.T, [place + 1, goal])
    np.testing.assert_array_equal(steps.rewards, place + 1 - goal)
    np.testing.assert_array_equal(steps.sequels > 0, place == 12)

    stored = take_snapshot(dqn.replay_buffer.declare_state())
    dqn.replay_buffer.reset()
    walk(dqn, (0, 7))
    assert pairs(dqn) == {(7, 8)}
    restore(dqn.replay_buffer.declare_state(), stored)
    assert pairs(dqn) == expected


def test_an_end_follows_the_new_goal_unless_it_had_another_cause(workspace):
    dqn = walker(cost, matches)
    walk(dqn, (0, 0), (0, 1), (0, FAR - 1, "success"))
    later = dqn.replay_buffer.table.read(np.array([0, 0, 1], np.int32))
    walk(dqn, (0, 5, "fall"))
    rows = dqn.replay_buffer.table.read(np.array([0, 2, 3], np.int32))
    steps = dqn.replay_buffer.layout.split(dqn.learner.goals.source.relabel(rows, later))
    assert steps.states[:, 1].tolist() == [1, 1, 2]
    assert steps.sequels.tolist() == [1, 0, 1]


@pytest.mark.parametrize(("share", "target"), [(1, 0), (1e-9, -99 - 0.5 * 98)])
def test_an_update_takes_one_step_to_a_new_goal_and_n_step_to_the_old(workspace, share, target):
    seen = []

    class Spy(DQN):
        def learn(self, batch, moment):
            tf.numpy_function(lambda *x: seen.append(x), list(batch[:5]), [])
            return super().learn(batch, moment)

    dqn = new_algo(Spy, goal_spec(), hindsight_share=share, n_step=2, gamma=0.5, batch_size=2)
    dqn.use_hindsight(cost)
    walk(dqn, (0, 0), (0, 1, "cut"))
    dqn.train(train_iter=15)
    states, _, rewards, discounts, next_states = map(np.concatenate, zip(*seen, strict=True))
    are_chosen = (states == [0, 1 if share == 1 else FAR]).all(axis=1)
    assert set(rewards[are_chosen]) == {target}
    assert set(discounts[are_chosen]) == {0.5 if share == 1 else 0.25}
    assert set(next_states[are_chosen, 0]) == {1 if share == 1 else 2}


def test_priorities_choose_the_steps_and_four_in_five_get_new_goals(workspace):
    dqn = walker(prioritised=True, priority_alpha=1, hindsight_share=None, batch_size=4)
    walk(dqn, (0, 0), (0, 1))
    dqn.replay_buffer.update_priorities([0, 1], [1, 3])
    fed = dqn.learner.goals.source.feed(128, (0, 0))
    assert (fed["places"] == [0, 1, 1, 1]).all()
    np.testing.assert_allclose(fed["weights"][0], [1, 1 / 3, 1 / 3, 1 / 3], rtol=1e-6)
    assert fed["is_relabelled"].mean() == pytest.approx(0.8, abs=0.05)


def test_a_bonus_stays_in_an_unscaled_reward(workspace):
    dqn = change(walker(bonus="constant"), bonus_scale=0.25)
    walk(dqn, (0, 0), (0, 1))
    assert set(relabelled(dqn).rewards) == {0.25, -0.75}


def test_a_step_with_a_new_goal_has_its_own_bonus_and_none_of_later_steps(workspace):
    dqn = walker(bonus="constant", reward_scaling="rewards", n_step=2)
    walk(dqn, (0, 0), (0, 1))
    assert set(relabelled(dqn).rewards) == {0, -1}
    source = dqn.learner.goals.source
    fed = {name: tf.constant(values) for name, values in source.feed(1, (0, 0)).items()}
    fed |= {"gamma": 0.5, "priority_beta": 0.0, "places": tf.constant([[0, 0]])}
    fed["is_relabelled"] = tf.constant([[True, False]])
    _, batch = source.batch(fed, Moment(None, 0, 0))
    assert workspace.session.run(batch.bonuses).tolist() == [1, 1.5]


def test_goals_keep_digits_that_float32_lacks(workspace):
    dqn = walker(scale_observations=True)
    walk(dqn, (0, 0), (0, 1), shown=lambda place: [1e12 + place])
    steps = relabelled(dqn)
    assert set(dqn.replay_buffer.origin.added(steps.states)[:, 1] - 1e12) == {1, 2}
    assert set(steps.rewards) == {0, -1}


def test_goals_may_be_images(workspace):
    def darker(achieved, desired, info):
        return achieved.mean() - desired.mean()

    dqn = walker(darker, goal=spaces.Box(0, 255, (16, 16, 3), np.uint8))
    walk(dqn, (0, 0), (0, 1), shown=lambda place: np.full((16, 16, 3), place, np.uint8))
    steps = relabelled(dqn)
    goals = dqn.learner.memory.frames.expand(steps.states)[:, -1]
    assert set(zip(goals, steps.rewards, strict=True)) == {(1, 0), (2, -1), (2, 0)}


@pytest.mark.parametrize(
    "function",
    [
        cost,
        lambda a, d, info: -np.abs(a - d).sum(),
        lambda a, d, info: -abs(a[0] - d[0]) - abs(a[1] - d[1]) + info.get("extra", 0),
        lambda a, d, info: -np.abs(a - d).sum(axis=1, keepdims=True),
    ],
)
def test_a_function_may_take_batches_or_single_goals_or_both(function):
    reward = GoalFunction(function, "compute_reward", from_gymnasium(spaces.Box(-9, 9, (2,))))
    assert reward(np.array([[1.0, 2], [3, 4]]), np.array([[1.0, 2], [0, 0]])).tolist() == [0, -7]


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda a, d, info: a - d, InappropriateParameterSetting, "one number"),
        (lambda a, d, info: None, InappropriateParameterSetting, "one number"),
        (lambda a, d, info: info["force"], InappropriateParameterSetting, "empty info"),
        (lambda a, d, info: np.nan, NonFiniteError, "NaN"),
    ],
)
def test_an_unusable_function_is_named(function, error, words):
    space, goals = from_gymnasium(spaces.Box(-9, 9, (2,))), np.zeros((3, 2))
    with pytest.raises(error, match=f"compute_reward.*{words}"):
        GoalFunction(function, "compute_reward", space)(goals, goals)


def test_rewards_that_compute_reward_does_not_explain_are_reported(workspace):
    dqn = walker(lambda *goals: 2 * cost(*goals))
    walk(dqn, (0, 0))
    with pytest.warns(UserWarning, match="paid -99 where compute_reward gives -198"):
        relabelled(dqn)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("dqn", {"num_envs": 2, "env_workers": 1, "prioritised": True}),
        ("mpo", {"mode": "iteration", "iteration_steps": 24, "passes": 1, "n_step": 1}),
    ],
)
def test_a_run_finds_a_goal_task_with_no_setting(algorithm, settings):
    assert uses_hindsight(run(algorithm=algorithm, **settings))


@pytest.mark.parametrize("kind", [gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv])
def test_the_functions_are_found_inside_a_vector_environment(workspace, kind):
    with VectorEnv(lambda: kind([FlipBits] * 2)) as envs:
        reward, ends = goal_functions_of(envs.instances, envs.env_spec.obs_space)
        goals = np.array([[0, 1], [1, 1]]), np.ones((2, 2))
        assert reward(*goals, {}).tolist() == [-1, 0]
        assert ends(*goals, {}).tolist() == [False, True]


class TensorWalk(TensorEnv):
    observation_space, action_space = (
        goal_spec(spaces.Box(-9, 9, (1,))).obs_space,
        spaces.Discrete(2),
    )
    max_episode_steps = 4
    compute_reward = staticmethod(cost)

    def reset_batch(self, count, key):
        return {
            "achieved_goal": tf.zeros([count, 1]),
            "desired_goal": draws.uniform([count, 1], key),
        }

    def step_batch(self, state, actions, key):
        place = state["achieved_goal"] + tf.cast(actions[:, None], tf.float32) - 0.5
        rewards = -tf.abs(place - state["desired_goal"])[:, 0]
        return {**state, "achieved_goal": place}, rewards, rewards > 0


def test_a_task_of_tensors_is_collected_in_the_graph_and_learned_with_hindsight():
    agent = run(TensorWalk, num_envs=2)
    assert not agent.algo.learner.suits_loop(2)
    assert len(pairs(agent.algo)) > 4
    assert uses_hindsight(agent)


def test_a_run_resumes_bit_for_bit_and_loads_without_its_task():
    with run(steps=41, out="run", num_envs=2, replay_size=30) as whole:
        Path("run").rename("stopped")
        whole.learn(40, out="whole")
        expected = weights_of(whole.algo.q_value_func)
    with baconian.load("stopped", quiet=True) as loaded:
        assert not isinstance(loaded.algo.learner.goals.source, Hindsight)
        np.testing.assert_array_equal(weights_of(loaded.learn(40).algo.q_value_func), expected)


def test_what_does_not_combine_is_refused_if_asked_for_and_otherwise_reported():
    def scaled():
        return ScaledReward(FlipBits(), 2)

    with pytest.raises(InappropriateParameterSetting, match=r"hindsight_share.*ScaledReward"):
        run(scaled, hindsight_share=0.5, out="run")
    assert not Path("run").exists()
    with pytest.warns(UserWarning, match="without hindsight.*ScaledReward"):
        assert not uses_hindsight(run(scaled))
    with pytest.raises(InappropriateParameterSetting, match=r"hindsight_share.*achieved_goal"):
        run("CartPole-v1", hindsight_share=0.5)
    with pytest.raises(
        InappropriateParameterSetting, match="rdpg has no setting 'hindsight_share'"
    ):
        run(algorithm="rdpg", hindsight_share=0.5)


def test_goal_keys_alone_change_nothing():
    class Plain(TensorWalk):
        compute_reward = None

    with run(Plain) as unset, run(Plain, hindsight_share=0) as off:
        assert unset.algo.learner.suits_loop(1)
        np.testing.assert_array_equal(*(weights_of(x.algo.q_value_func) for x in (unset, off)))
    with pytest.raises(InappropriateParameterSetting, match=r"hindsight_share.*compute_reward"):
        run(Plain, hindsight_share=0.5)


def test_a_run_from_before_hindsight_goes_on_without_it(workspace):
    dqn = walker(hindsight_share=None)
    older = {k: v for k, v in take_snapshot(dqn.declare_state()).items() if k != "hindsight"}
    restore(dqn.declare_state(), older)
    assert not isinstance(dqn.learner.goals.source, Hindsight)

    stored = resolve_spec("dqn", BITS).to_json()
    del stored["config"]["hindsight_share"], stored["config"]["tuned"]
    Path("config.json").write_text(json.dumps(stored))
    assert resolve_spec("config.json").config["hindsight_share"] is None  # a user's own file
    Path("run.json").touch()
    for spec in (resolve_spec("config.json"), Spec.from_json(stored)):
        assert spec.config["hindsight_share"] == 0


def test_an_id_of_gymnasium_robotics_is_found_and_made_in_silence():
    pytest.importorskip("gymnasium_robotics")
    make = "from baconian.envs.registration import make_gymnasium as make"
    done = run_python("-c", f"{make}; make('FetchReach-v4').reset(seed=0)")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
