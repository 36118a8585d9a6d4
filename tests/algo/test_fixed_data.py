"""Learning from recorded steps, with an environment and without one."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import baconian
from baconian.algo import IQL, SAC, FixedDataAlgo, MLPQValueFunction, NormalDistributionMLPPolicy
from baconian.cli import main
from baconian.common import Recording, Role, error, load_episodes
from baconian.common.recorded.subsets import at_most, split_off
from baconian.common.spaces import Box
from baconian.core import EnvSpec
from baconian.experiment.training_folder import TrainingFolder
from baconian.study.benchmark import _check_same
from baconian.study.suite import load_suite
from baconian.testing import MatchTarget
from baconian.testing.contract import differences, ops_without_gpu_kernel
from baconian.tf.variables import assign
from helpers import QUICK_REPLAY, rows_of, weights_of
from test_contract import DEVICE, FIXED, needs_gpu_build

SMALL = {"hidden_sizes": [32, 32], "batch_size": 64, "actor_lr": 0.003, "estimate_updates": 0}
PLAIN = {**SMALL, "hidden_sizes": [8], "batch_size": 8, "train_iter": 10, "xla": False}


def write_steps(path, observations, actions, rewards, following=None, ends=True, **more):
    count = len(rewards)
    np.savez(
        path,
        observations=observations,
        actions=actions,
        rewards=rewards,
        next_observations=observations if following is None else following,
        terminations=np.broadcast_to(ends, count),
        truncations=np.zeros(count, bool),
        **more,
    )
    return path


def aiming_log(count=3000, offset=0.0, scale=1.0, pay=1.0):
    """Random actions, which cost their distance from the observation."""
    seen, taken = np.random.default_rng(0).uniform(-1, 1, (2, count, 1)) * [[[0.8]], [[1]]]
    rewards = -pay * np.abs(taken - seen)[:, 0]
    return write_steps("log.npz", offset + scale * seen, offset + scale * taken, rewards)


def weighted_mean_actions(states, settings):
    """What IQL must learn from `aiming_log`: the mean action under its weights, by quadrature."""
    actions, level = np.linspace(-1, 1, 401), settings("expectile")

    def advantages(seen):
        q = -np.abs(actions - seen)
        v = q.mean(axis=1, keepdims=True)
        for _ in range(50):
            weights = np.where(q > v, level, 1 - level)
            v = np.average(q, axis=1, weights=weights, keepdims=True)
        return q - v

    size = np.sqrt(np.square(advantages(np.linspace(-0.8, 0.8, 81)[:, None])).mean())
    weights = np.minimum(
        np.exp(settings("beta") * advantages(states) / size), settings("max_weight")
    )
    return (weights @ actions / weights.sum(axis=1))[:, None]


def train(algorithm, data, steps, env=None, config=None, base=SMALL, **options):
    config = {**base, "data": data, **(config or {})}
    return baconian.train(algorithm, env, steps, config=config, quiet=True, **options)


@pytest.mark.parametrize(
    ("algorithm", "units"),
    [
        ("iql", (5000.0, 300.0, 1e-5)),
        ("td3-bc", (-7.0, 0.01, 1e5)),
        ("iql", (0.0, 1.0, 1.0)),
        ("td3-bc", (0.0, 1.0, 1.0)),
    ],
)
def test_it_improves_on_random_actions_in_any_units(algorithm, units):
    offset, scale, _ = units
    wanted = np.linspace(-0.6, 0.6, 7)[:, None]
    with train(algorithm, aiming_log(3000, *units), 1500) as agent:
        chosen = (agent.predict(offset + scale * wanted) - offset) / scale
        low, high = agent.algo.env_spec.action_space.bounds
        best = weighted_mean_actions(wanted, agent.algo.config) if algorithm == "iql" else wanted
    assert best[-1] > 0.4, "Cloning would give 0 throughout."
    np.testing.assert_allclose(chosen, best, atol=0.1 if algorithm == "iql" else 0.15)
    assert offset - scale <= low < high <= offset + scale


@pytest.mark.gpu
@pytest.mark.skipif(not (DEVICE or tf.config.list_physical_devices("GPU")), reason="no GPU")
@pytest.mark.parametrize("algorithm", FIXED)
def test_on_a_gpu_it_learns_what_the_cpu_can_load(algorithm):
    seen, misses = np.random.default_rng(0).uniform(-0.8, 0.8, (2, 1000, 1)) * [[[1]], [[0.2]]]
    data = write_steps("log.npz", seen, seen + misses, -np.abs(misses[:, 0]))
    wanted = np.linspace(-0.6, 0.6, 7)[:, None]
    with (
        train(algorithm, data, 1500, device=DEVICE or "gpu", out="run") as agent,
        baconian.load("run", device="cpu") as on_cpu,
    ):
        assert not differences(agent.algo, on_cpu.algo, [Role.MODEL])
        for each in (agent, on_cpu):
            np.testing.assert_allclose(each.predict(wanted), wanted, atol=0.15)


@needs_gpu_build
@pytest.mark.parametrize("algorithm", FIXED)
def test_its_ops_have_gpu_kernels(algorithm):
    with train(algorithm, aiming_log(40), 10, base=PLAIN, device="/cpu:1") as agent:
        assert ops_without_gpu_kernel(agent.algo.workspace.graph) == set()


def test_cloning_gives_the_datas_shares_and_keeps_to_masks():
    rng = np.random.default_rng(0)
    taken = rng.choice([0, 1, 2], 4000, p=[0.2, 0.5, 0.3])
    masks = {name: np.ones((4000, 3), bool) for name in ("action_masks", "next_action_masks")}
    data = write_steps("log.npz", np.zeros((4000, 1)), taken, taken * 1.0, **masks)
    with train("bc", data, 500) as agent:
        np.testing.assert_allclose(agent.action_probabilities([0.0]), [0.2, 0.5, 0.3], atol=0.03)
        assert (agent.predict([0.0]), agent.predict([0.0], action_mask=[1, 0, 1])) == (1, 2)
        review = agent.review()
    entropy = -sum(p * np.log(p) for p in (0.2, 0.5, 0.3))
    assert review.held_out_steps == 200
    assert review.held_out_losses["actor_loss"] == pytest.approx(entropy, abs=0.08)
    assert review.action_gap == pytest.approx(0.5, abs=0.1)


def test_iql_joins_two_episodes_and_its_values_are_the_expectiles():
    """Choice 4 leads from state 0 to state 1, where it pays 1. Choice 3 ends with 0.2, or 0."""
    steps = np.tile([[0, 3, 0.2, 0, 1], [0, 4, 0, 1, 0], [1, 3, 0, 1, 1], [1, 4, 1, 1, 1]], (50, 1))
    seen, taken, rewards, following, ends = steps.T
    data = write_steps(
        "log.npz", seen[:, None], taken.astype(int), rewards, following[:, None], ends
    )
    config = {"gamma": 0.5, "expectile": 0.8, "held_out": 0, "estimate_updates": 1500}
    with train("iql", data, 1500, config=config, out="run") as agent:
        states = [[0.0], [1.0]]
        assert agent.predict(states).tolist() == [4, 4]
        # The 0.8-expectile of two equally likely values lies 0.8 of the way between them.
        np.testing.assert_allclose(agent.q_values(states), [[0.2, 0.4], [0, 1]], atol=0.02)
        np.testing.assert_allclose(agent.value(states), [0.36, 0.8], atol=0.02)
    # Two of three episodes start in state 0. The policy earns 0.5 from there, and else 1.
    last = rows_of("run/progress.csv")[-1]
    assert float(last["estimated_value"]) == pytest.approx((0.5 + 0.5 + 1) / 3, abs=0.02)
    assert float(last["data_value"]) == pytest.approx((0.2 + 0 + 1) / 3)
    assert not last["eval_return"]


def test_both_estimates_run_on_past_an_episode_that_is_cut_short():
    taken = np.random.default_rng(0).choice(2, 2000, p=[0.25, 0.75])
    seen, following = np.random.default_rng(1).normal(size=(2, 2000, 1))
    data = write_steps("log.npz", seen, taken, 100.0 * taken, following, ends=False)
    with train("bc", data, 200, config={"gamma": 0.9, "estimate_updates": 2000}) as agent:
        review = agent.review()
    assert review.estimated_value == pytest.approx(100 / (1 - 0.9), rel=0.02)
    assert review.data_value == pytest.approx(100 * taken.mean() / (1 - 0.9), rel=0.05)
    assert "estimate" in str(review)


@pytest.mark.parametrize(
    ("length", "ends", "gamma"),
    [(24, False, 0.9), (200, False, 0.98), (600, False, 0.99), (24, True, 0.99), (1, False, 0.99)],
)
def test_the_discount_follows_episodes_that_are_all_cut_short(length, ends, gamma):
    places = np.arange(1200.0)[:, None] % length
    is_last = ends & (places[:, 0] == length - 1)
    data = write_steps("log.npz", places, np.zeros(1200), np.zeros(1200), places + 1, is_last)
    steps = load_episodes(data, EnvSpec(Box(0, 1000, (1,)), gymnasium.spaces.Discrete(2)))
    assert FixedDataAlgo.gamma_for(steps) == gamma


def test_iql_counts_the_penalty_on_its_policys_weights(workspace):
    spec = EnvSpec(Box(-1, 1, (1,)), Box(-1, 1, (1,)))
    steps = load_episodes(aiming_log(8), spec)
    policy = NormalDistributionMLPPolicy(spec, "p", "p", [{"N_UNITS": 1, "L2_NORM": 2.0}])
    critic = MLPQValueFunction(spec, "q", "q", [{"N_UNITS": 1}])
    iql = IQL(spec, {"xla": False, "hidden_sizes": [8]}, critic, policy)
    iql.init()
    steps.state_set[:] = 0  # The kernel then counts only through its penalty.
    found = []
    for kernel in (0, 3):
        assign(workspace.session, policy.network.variables, [[[kernel]], [0]])
        found.append(iql.losses_on(steps)["actor_loss"])
    assert found[1] - found[0] == pytest.approx(3**2, rel=1e-4)


def test_td3_bcs_loss_is_the_papers():
    data = aiming_log(40, offset=10.0, scale=3.0)
    with train("td3-bc", data, 10, base=PLAIN, config={"alpha": 1.5}) as agent:
        steps = load_episodes(data, agent.algo.env_spec)
        values = agent.q_values(steps.state_set)
        half_width = np.ptp(steps.action_set) / 2
        gaps = np.square((agent.predict(steps.state_set) - steps.action_set) / half_width)
        expected = gaps.mean() - 1.5 * values.mean() / np.abs(values).mean()
        assert agent.algo.losses_on(steps)["actor_loss"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("algorithm", ["iql", "sac", "bc", "td3-bc", "dqn"])
def test_a_run_resumes_bit_for_bit_without_its_data(algorithm):
    is_online = algorithm in ("sac", "dqn")
    seen = np.random.default_rng(0).uniform(-1, 1, (30, 1))
    taken = (seen[:, 0] > 0).astype(int) if algorithm == "dqn" else seen
    data = write_steps("log.npz", seen, taken, seen[:, 0], np.roll(seen, -1), ends=False)
    env = (lambda: MatchTarget(algorithm == "dqn")) if is_online else None
    config = {} if algorithm == "bc" else {"prioritised": True, "n_step": 2}
    options = {"env": env, "config": config | {"eval_episodes": 0}}
    options["base"] = QUICK_REPLAY if is_online else PLAIN
    with train(algorithm, data, 60, **options) as unbroken:
        with train(algorithm, data, 1, out="run", **options) as stopped:
            assert stopped.algo.learner.updates == (0 if is_online else 10)
            stopped.algo.planned_steps = 60
            stopped.learn(24)
        Path(data).unlink()
        with baconian.resume("run", 60, env=env, quiet=True) as resumed:
            changed = differences(unbroken.algo, resumed.algo)
    assert not [path for path in changed if "status" not in path]


def test_a_data_frame_trains_with_no_environment_and_then_plays_in_one():
    seen = np.linspace(-1, 1, 50)
    frame = pd.DataFrame({"obs": seen, "action": seen, "reward": 0.0, "terminated": True})
    with train("bc", frame, 10, base=PLAIN, out="run") as agent:
        with pytest.raises(error.UsageError, match="learned from data alone"):
            agent.evaluate(1)
        assert agent.evaluate(1, env=MatchTarget).mean_return < 0  # Its own actions reach 3.
        with pytest.raises(error.UsageError, match="was built for"):
            agent.evaluate(1, env=MatchTarget(discrete=True))
    assert TrainingFolder("run").how_to_resume() == "baconian resume run"
    with baconian.resume("run", 20, quiet=True) as resumed:
        assert resumed.algo.learner.updates == 20
    shutil.rmtree("run/checkpoints")  # They held the steps.
    assert TrainingFolder("run").how_to_resume() == "baconian.resume('run', supply={'data': ...})"


def test_later_runs_keep_to_the_spaces_that_an_earlier_one_had():
    train("bc", aiming_log(50), 10, base=PLAIN, out="first").close()
    narrow = write_steps("narrow.npz", np.zeros((2, 1)), [[0.0], [0.5]], np.zeros(2))
    with train("bc", narrow, 10, base=PLAIN, init_from="first") as agent:
        assert agent.algo.env_spec.action_space.low < -0.9
    train("bc", narrow, 10, MatchTarget, {"eval_episodes": 0}, PLAIN, out="run").close()
    shutil.rmtree("run/checkpoints")
    with pytest.raises(error.UsageError, match="names no environment"):
        baconian.resume("run", 20)


def test_a_suite_knows_its_runs_whose_settings_the_data_chose():
    places = np.arange(48.0)[:, None] % 24
    seen = np.tile(places, 3)
    data = write_steps("log.npz", seen, 0 * places, np.zeros(48), seen + 1, ends=False)
    entry = {"algorithm": "bc", "env": "Pendulum-v1", "config": {**PLAIN, "data": data}}
    Path("suite.json").write_text(json.dumps({"steps": 10, "seeds": 1, "entries": [entry]}))
    (entry,) = load_suite("suite.json").entries
    with baconian.train("bc", "Pendulum-v1", 10, config=entry.spec.config, quiet=True) as agent:
        stored = agent.experiment.spec
    assert (stored.config["gamma"], stored.config["replay_size"]) == (0.9, 48)
    _check_same(
        SimpleNamespace(entry=entry, seed=0),
        stored.with_settings(threads=entry.spec_for(0).config["threads"]),
    )


def test_an_error_code_in_a_log_is_named_and_never_sets_the_range_of_actions():
    rows = np.random.default_rng(0).uniform(900, 2000, (200, 3))
    rows[40, 0] = rows[70, 1] = 65535
    np.savetxt("log.csv", rows, delimiter=",", header="obs,action_rpm,reward", comments="")
    with pytest.raises(error.DataError, match=r"row 72, column .action_rpm.*state the range"):
        train("bc", "log.csv", 10)
    with pytest.warns(UserWarning, match="Entry 0 of the data's observations is 65535"):
        train("bc", "log.csv", 10, base=PLAIN, config={"data_actions": [0, 70000]}).close()


@pytest.mark.parametrize("kind", [str, "datetime64[s]"])
def test_a_log_with_its_newest_row_first_is_refused(kind):
    times = pd.date_range("2024-01-01", periods=9, freq="h").astype(kind)
    frame = pd.DataFrame({"time": times, "obs": range(9), "action": 0.5, "reward": 0.0})
    Recording(frame)
    with pytest.raises(error.DataError, match=r"column .time. runs back in time"):
        Recording(frame[::-1])


def test_one_long_log_is_judged_from_all_along_it_and_a_longer_run_learns_on():
    rewards = np.where(np.arange(2000) < 100, 10.0, 0.0)
    seen = np.append(rewards, 0)[:, None]
    data = write_steps("log.npz", seen[:-1], np.arange(2000) % 2, rewards, seen[1:], ends=False)
    config = {"gamma": 0.5, "estimate_updates": 300}
    with train("bc", data, 10, base=PLAIN, config=config) as agent:
        before = weights_of(agent.algo.actor)
        assert agent.review().data_value == pytest.approx(rewards.mean() / (1 - 0.5), rel=0.02)
        agent.experiment._reviewer = None  # It would fit the estimate again.
        assert (weights_of(agent.learn(10).algo.actor) != before).any()


def test_the_command_says_what_it_took_the_data_to_be_and_gives_no_score(capsys):
    Path("log.csv").write_text("Obs;Action;Reward\n" + "0,5;1;2\n1,5;2;0\n" * 30)
    settings = ["data=log.csv", "xla=false", "actor_train_iter=2", "critic_train_iter=2"]
    main(
        ["train", "awr", "--steps", "2", *(f"--set={x}" for x in [*settings, "estimate_updates=0"])]
    )
    said = capsys.readouterr().err
    for words in ("59 steps", "Discrete(2, start=1)", "no true score", "runs/awr-data-seed0"):
        assert words in said


def test_half_of_each_online_batch_is_data(monkeypatch):
    def learn(self, batch, moment):
        is_recorded = tf.cast(batch.rewards > 0, tf.float32)  # The task itself only costs.
        return {"recorded": tf.reduce_sum(is_recorded * batch.weights)}, batch.rewards

    monkeypatch.setattr(SAC, "learn", learn)
    data = write_steps("log.npz", np.zeros((3, 1)), np.zeros((3, 1)), np.ones(3))
    with train("sac", data, 40, MatchTarget, {"replay_size": 16}, QUICK_REPLAY) as agent:
        assert agent.algo.train(train_iter=5)["recorded"] == pytest.approx(0.5)
        assert agent.algo.replay_buffer.steps_added == 40


def test_a_planner_fits_a_log_and_takes_a_new_goal_with_no_further_step():
    seen, taken = np.random.default_rng(0).uniform(-1, 1, (2, 400, 1))
    data = write_steps("log.npz", seen, taken, np.zeros(400), seen + taken, ends=False)

    def towards(place):
        return lambda states, actions, new_states: -tf.abs(new_states[:, 0] - place)

    model = {"model": "linear", "horizon": 1, "xla": False, "dynamics_model_train_iter": 100}
    with train("mpc", data, 1, base=model, reward_func=towards(0.5), out="run") as agent:
        assert agent.predict([0.1]) == pytest.approx(0.4, abs=0.03)
    with baconian.load("run", reward_func=towards(-0.5)) as agent:
        assert agent.predict([0.1]) == pytest.approx(-0.6, abs=0.03)
    shutil.rmtree("run/checkpoints")
    with pytest.raises(error.UsageError, match="was given a reward_func"):
        baconian.resume("run", 2)
    with baconian.resume("run", 2, supply={"reward": towards(0.5)}, quiet=True) as agent:
        assert agent.predict([0.1]) == pytest.approx(0.4, abs=0.03)
    train("mpc", data, 1, base=model, out="learned").close()
    with baconian.load("learned", reward_func=towards(0.0)) as agent:
        assert agent.predict([0.7]) == pytest.approx(-0.7, abs=0.03)


@pytest.mark.parametrize(
    ("algorithm", "env", "options", "words"),
    [
        ("iql", None, {}, "or data with --set data=FILE"),
        ("iql", "Pendulum-v1", {}, "learns from recorded steps"),
        ("sac", None, {"config": {"data": "log.npz"}}, "For data alone, use iql"),
        ("dqn-rnd", "CartPole-v1", {"config": {"data": "log.npz"}}, "with an exploration bonus"),
        ("bc", MatchTarget, {"config": {"data": "log.npz", "data_actions": 3}}, "has no use with"),
        ("ppo", "CartPole-v1", {"reward_func": print}, "takes no reward_func"),
    ],
)
def test_what_does_not_combine_is_refused_before_a_folder_is_made(algorithm, env, options, words):
    aiming_log(10)
    with pytest.raises(error.InappropriateParameterSetting, match=words):
        baconian.train(algorithm, env, 1, out="run", **options)
    assert not Path("run").exists()


def test_steps_are_held_out_as_whole_episodes_or_long_stretches():
    spec = EnvSpec(Box(0, 1000, (1,)), gymnasium.spaces.Discrete(2))
    for length, pieces in ((10, 10), (1000, 2)):
        numbers = np.arange(1000.0)[:, None]
        ends = (numbers[:, 0] + 1) % length == 0
        steps = load_episodes(
            write_steps("log.npz", numbers, np.zeros(1000), numbers[:, 0], numbers + 1, ends), spec
        )
        rest, held = split_off(steps, 0.1)
        assert sorted([*rest.reward_set, *held.reward_set]) == list(range(1000))
        assert (len(held), held.start_set.sum()) == (100, pieces)
        for part in (rest, held, at_most(steps, 55)):
            is_last = np.diff(part.reward_set, append=-1) != 1
            assert (part.done_set == is_last | part.terminated_set).all()
            assert (part.terminated_set == ends[part.reward_set.astype(int)]).all()
