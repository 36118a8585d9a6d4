"""The task is the one that the user gave, and a value arrives as given or is refused by name."""

import json
import random
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces, wrappers

import baconian
from baconian.common import Role, error
from baconian.common.score import Score
from baconian.envs import Sampler, VectorEnv, make
from baconian.envs.sampler import RandomActor
from baconian.experiment import Callback, StopAtReturn
from baconian.testing.contract import differences
from helpers import QUICK, QUICK_REPLAY, quick_train, rows_of
from test_envs import Scatter
from toy_envs import Bandit, Counter

LEARNED = [Role.MODEL, Role.LEARNER]


class Spy(gymnasium.Wrapper):
    """Notes `watch(env)` at each step."""

    def __init__(self, env, watch=lambda env: None):
        super().__init__(env)
        self.watch, self.seen = watch, []

    def step(self, action):
        self.seen.append(self.watch(self.unwrapped))
        return super().step(action)


class Rig(Counter):
    """Opens only once, and cannot be copied."""

    def __init__(self, opened):
        assert not opened, "The rig is in use."
        opened.append(self)
        super().__init__(length=10)
        self.lock = threading.Lock()


class Paid(Counter):
    pay = 1.0

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.pay, *rest


@pytest.fixture(scope="module")
def agent():
    """It plays in any environment with `Counter`'s spaces."""
    with quick_train(Counter, 64) as trained:
        yield trained


def sampled(env, steps):
    with VectorEnv(env, seed=0) as envs:
        return Sampler.sample(envs, RandomActor(envs.env_spec, 0), steps)


def test_every_step_is_in_the_object_that_was_changed():
    hopper = gymnasium.make("Hopper-v5", max_episode_steps=20)
    hopper.unwrapped.model.opt.gravity[2] = -1
    env = Spy(hopper)
    with quick_train(env, 64, config={"eval_episodes": 0}) as trained:
        assert len(env.seen) == 64
        assert sum(trained.evaluate(2).lengths) == len(env.seen) - 64
    with pytest.raises(error.UsageError, match=r"cannot be copied faithfully.*give a function"):
        quick_train(env, config={"num_envs": 2})


def test_tuned_settings_do_not_multiply_an_object_and_no_id_is_recorded():
    env = gymnasium.make("Pendulum-v1")
    env.unwrapped.g = 2
    config = {"xla": False, "hidden_sizes": [8], "rollout_steps": 64, "eval_episodes": 0}
    baconian.train("ppo", env, 64, out="run", config=config, quiet=True).close()
    stored = json.loads(Path("run/config.json").read_text())
    assert (stored["env"], stored["config"]["num_envs"]) == (None, 1)
    with pytest.raises(error.UsageError, match="names no environment"):
        baconian.resume("run", 128, quiet=True)


def test_a_function_that_gives_one_object_is_one_environment():
    env = Counter(length=10)
    quick_train(lambda: env, 128, out="run", config={"eval_every": 64}).close()
    assert {row["length"] for row in rows_of("run/episodes.csv")} == {"10"}
    for several in ({"num_envs": 2}, {"env_workers": 1}):
        with pytest.raises(error.UsageError, match="gave the same object"):
            quick_train(lambda: env, config=several)


@pytest.mark.parametrize("as_function", [False, True])
def test_a_rig_that_opens_once_trains_and_is_evaluated(as_function):
    opened = []
    env = (lambda: Rig(opened)) if as_function else Rig(opened)
    with quick_train(env, 150, out="run", config={"eval_every": 64}) as trained:
        assert trained.learn(64).evaluate(2).lengths == [10, 10]
    assert [row["length"] for row in rows_of("run/episodes.csv")] == ["10"] * 21
    assert sum(bool(row["eval_return"]) for row in rows_of("run/progress.csv")) >= 3


@pytest.mark.parametrize("num_envs", [1, 3])
def test_a_change_to_the_object_reaches_training_during_a_run_and_between(num_envs):
    env, returns = Paid(length=4), []

    class Raise(Callback):
        def on_episode(self, run, total_reward, length):
            returns.append(total_reward)
            if len(returns) == 2 * num_envs:
                env.pay = 2.0

    config = {"num_envs": num_envs, "eval_episodes": 0}
    with quick_train(env, 96, config=config, callbacks=Raise()) as trained:
        assert returns == [4] * 2 * num_envs + [8] * (24 - 2 * num_envs)
        env.pay = 3.0
        trained.learn(96, callbacks=Raise())
    assert returns[24:] == [12] * 24


class Priced(Counter):
    """Pays a price from a table, and noise from a generator of its own."""

    def __init__(self):
        super().__init__()
        self.table, self.rng = pd.DataFrame({"price": [0.0]}), np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = self.np_random.choice([2, 9])
        return result

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.table.price[0] + self.rng.random() / 100, *rest


@pytest.mark.parametrize("workers", [0, 1])
def test_copies_follow_a_change_in_place_finish_their_episodes_and_draw_apart(workers):
    env = Priced()
    with VectorEnv(env, 3, workers, seed=0) as envs:
        actor, pieces = Scatter(envs), []
        for price in range(20):
            envs.note_how_it_stands()
            env.table.loc[0, "price"] = price
            envs.heed_changes()
            pieces.append(Sampler.sample(envs, actor, 3))
    rewards, starts, ends = (
        np.array([piece(name) for piece in pieces])
        for name in ("reward_set", "start_set", "done_set")
    )
    assert (starts[1:] == ends[:-1]).all()
    assert (rewards[starts].astype(int) == np.nonzero(starts)[0]).all()
    assert len(set(rewards[0])) == 3


def test_a_machine_is_not_sent_old_actions_for_a_new_label_nor_once_it_has_gone_another_way():
    class Noisy(Counter):
        def step(self, action):
            observation, *rest = super().step(action)
            return observation + np.random.default_rng().random(), *rest

    env = Noisy(length=1000)
    with quick_train(env, 64, config={"eval_episodes": 0}) as trained:
        env.label = "second batch"
        assert trained.learn(64).step == env.total == 128
        env.reset()
        with pytest.warns(UserWarning, match="does not repeat itself"):
            trained.learn(64)
    assert env.total == 192 + 1


def test_training_goes_on_alike_after_the_user_has_played_in_the_object():
    envs = [gymnasium.make("Hopper-v5") for _ in range(2)]
    config = {"eval_episodes": 0}
    with quick_train(envs[0], 70, config=config) as a, quick_train(envs[1], 70, config=config) as b:
        envs[1].step(b.predict(envs[1].reset()[0]))
        assert not differences(a.learn(64).algo, b.learn(64).algo, LEARNED)


def test_actions_that_float32_cannot_tell_apart_are_refused():
    env = Bandit(spaces.Discrete(2), spaces.Box(2.4e9, 2.4e9 + 100, (1,), np.float64))
    with pytest.raises(error.UsageError, match="RescaleAction"):
        quick_train(env)
    assert "RescaleAction" in baconian.check(env).errors[0].problem


def test_making_a_stock_task_prints_and_writes_nothing(capfd):
    make("HalfCheetah-v5").close()
    assert (*capfd.readouterr(), *Path().iterdir()) == ("", "")


def test_evaluations_go_to_eval_env_which_a_resumed_run_asks_for():
    env, other = Counter(length=4), Counter(length=7)
    quick_train(env, 64, out="run", eval_env=other).close()
    assert (env.total, other.total) == (64, 14)
    with pytest.raises(error.UsageError, match="eval_env"):
        baconian.resume("run", 128, env=env, quiet=True)
    with baconian.resume("run", 128, env=env, eval_env=other, quiet=True) as resumed:
        assert resumed.evaluate(1).lengths == [7]


def test_a_script_that_reaches_inside_its_environment_loses_the_id():
    env = make("Pendulum-v1")
    env.unwrapped_gym.g = 2
    quick_train(env, 64, out="run", config={"eval_episodes": 0}).close()
    assert json.loads(Path("run/config.json").read_text())["env"] is None


class ReusesItsDict(Counter):
    observation_space = spaces.Dict({"count": Counter.observation_space})

    def reset(self, **options):
        self.shown = {"count": super().reset(**options)[0]}
        return self.shown, {}

    def step(self, action):
        return self.shown, *super().step(action)[1:]


@pytest.mark.parametrize("kind", [Counter, ReusesItsDict])
def test_a_stack_that_the_user_builds_holds_each_frame_of_a_reused_array(kind):
    frames = sampled(wrappers.FrameStackObservation(kind(length=9), 3), 3).new_state_set[-1]
    assert (frames if kind is Counter else frames["count"]).ravel().tolist() == [1, 2, 3]


def test_the_frame_stack_setting_holds_each_frame_of_a_reused_array():
    config = {"wrappers": [{"frame_stack": {"stack_size": 3}}]}
    with quick_train(Counter(length=3), 64, config=config) as trained:
        trained.record("played.npz", 1)
    assert [1, 2, 3] in np.load("played.npz")["next_observations"][..., 0].tolist()


class Shows(Counter):
    def __init__(self, space, value):
        super().__init__()
        self.observation_space, self.value = space, value

    def reset(self, *, seed=None, options=None):
        return self.value, {}


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (spaces.Box(0, 255, (2,), np.uint8), [300, -1], "uint8, not 300"),
        (spaces.Box(0, 255, (2,), np.uint8), [0.5, 1], r"uint8, not 0\.5"),
        (spaces.Box(-np.inf, np.inf, (1,), np.float16), [1e6], "float16, not 1000000"),
        (spaces.Discrete(3), 3, "3 lies outside"),
        (spaces.Dict(a=spaces.Discrete(3)), {"a": 1.5}, r"Part 'a'.*not 1\.5"),
        (spaces.Dict(a=spaces.Discrete(3)), {"a": 1, "b": 2}, "Part 'b' is not in"),
    ],
)
def test_a_cast_that_would_lose_a_value_is_refused(space, value, message):
    with pytest.raises(error.UsageError, match=f"observation from reset.*{message}"):
        sampled(Shows(space, value), 1)
    for wrap in (wrappers.FlattenObservation, lambda env: wrappers.FrameStackObservation(env, 2)):
        with pytest.raises(error.UsageError, match=message):
            sampled(wrap(wrappers.TimeLimit(Shows(space, value), 5)), 1)


def test_carried_weights_meet_only_the_same_meanings():
    def task(*keys):
        return Bandit(spaces.Dict(dict.fromkeys(keys, spaces.Box(0, 1))), spaces.Discrete(2))

    quick_train(task("goal", "position"), 64, out="source").close()
    with pytest.raises(error.UsageError, match=r"(?s)goal.*target"):
        quick_train(task("target", "position"), init_from="source")
    with pytest.raises(error.CheckpointError, match=r"PPO.*DQN|DQN.*PPO"):
        baconian.train("dqn", task("goal", "position"), config=QUICK_REPLAY, init_from="source")


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeObservation, wrappers.NormalizeReward])
def test_a_wrapper_whose_statistics_would_be_lost_is_refused(wrapper, agent):
    def build():
        return wrappers.TimeLimit(wrapper(Counter()), 5)

    for use in (quick_train, lambda env: agent.evaluate(env=env)):
        for env in (build, build()):
            with pytest.raises(error.UsageError, match=f"{wrapper.__name__} cannot be used"):
                use(env)


class DrawsGlobally(Counter):
    def reset(self, *, seed=None, options=None):
        self.count[:] = 0
        self.length = 2 + np.random.randint(5)
        return self.count, {}

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, random.random() + np.random.randn() + self.action_space.sample(), *rest


def test_global_generators_follow_the_seed_and_stay_as_the_caller_left_them():
    runs = []
    for seed in (1, 2):
        np.random.seed(seed), random.seed(seed), np.random.randn()
        with quick_train(DrawsGlobally, 64, out=str(seed), config={"num_envs": 2}) as trained:
            runs.append((rows_of(f"{seed}/episodes.csv"), trained.evaluate(3, seed=0).returns))
        assert np.random.randn(2).tolist() == np.random.RandomState(seed).randn(3)[1:].tolist()
        assert random.random() == random.Random(seed).random()
    assert runs[0] == runs[1]
    assert len({row["return"] for row in runs[0][0]}) == len(runs[0][0])


class Returns(Counter):
    def __init__(self, at_reset=([0.0], {}), at_step=([0.0], 1.0, True, False, {})):
        self.at_reset, self.at_step = at_reset, at_step

    def reset(self, *, seed=None, options=None):
        return self.at_reset

    def step(self, action):
        return self.at_step


class TakesNoSeed(Counter):
    def reset(self):
        return self.count, {}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Returns(np.zeros(1)), r"Returns.reset must return the 2 values \(observation, info\)"),
        (Returns(at_step=([0.0], 1.0, True, {})), "Returns.step must return the 5.*In place of"),
        (Returns(at_step=None), "Returns.step must return the 5"),
        (Returns(at_step=([0.0], [1, 2], True, False, {})), "reward from .*step must be one num"),
        (Returns(at_step=([0.0], None, True, False, {})), "reward from .*step must be one num"),
        (Returns(at_step=([0.0], 1, "no", False, {})), "terminated from .*must be True or False"),
        (Returns(at_step=([0.0], 1, True, False, [])), "info from .*step must be a dict"),
        (Returns(at_step=([0.0, 1.0], 1, True, False, {})), r"observation from step.*Shape \(2,\)"),
        (TakesNoSeed(), "reset must take the keywords seed and options"),
    ],
)
def test_a_malformed_result_is_named_in_a_wrapper_too(env, message, agent):
    for given in (env, wrappers.TimeLimit(env, 5)):
        with pytest.raises(error.UsageError, match=message):
            agent.evaluate(1, env=given)


def test_a_result_with_one_clear_meaning_is_taken(agent):
    env = Returns([0, None], [np.zeros((1, 1), int), np.array([2]), np.array([1]), 0, None])
    assert agent.evaluate(2, env=env).returns == [2, 2]


def test_an_episode_that_ends_itself_is_played_whole(agent):
    result = agent.evaluate(1, env=Counter(length=10_500, terminates=False, truncates=True))
    assert (result.lengths, result.cut_episodes) == ([10_500], 0)


def test_a_score_from_cut_episodes_says_so():
    endless, config = Counter(terminates=False), {"eval_episode_limit": 9}
    with (
        pytest.warns(UserWarning, match="cut at 9 steps"),
        quick_train(endless, 64, out="run", config=config) as trained,
    ):
        assert trained.evaluate(3).to_json()["cut_episodes"] == 3
    assert float(rows_of("run/progress.csv")[-1]["eval_cut_episodes"]) == 2


def test_a_run_that_evaluates_in_its_one_environment_resumes_exactly():
    def pendulum():
        return gymnasium.make("Pendulum-v1", max_episode_steps=50, g=2)

    class Stop(Callback):
        def on_evaluation(self, run, result):
            run.finish()

    config = {"eval_every": 64}
    quick_train(pendulum(), 256, out="parts", config=config, callbacks=Stop()).close()
    with (
        quick_train(pendulum(), 256, out="whole", config={"eval_episodes": 0}) as unbroken,
        baconian.resume("parts", env=pendulum(), quiet=True) as resumed,
    ):
        assert not differences(unbroken.algo, resumed.algo, LEARNED)
    assert rows_of("whole/episodes.csv") == rows_of("parts/episodes.csv")


def test_another_thread_may_predict_while_the_agent_learns():
    def look_from_elsewhere(env):
        for look in looks:
            thread = threading.Thread(target=look, args=([0.0],))
            thread.start(), thread.join()

    looks = []
    with (
        quick_train(Counter(5), 64) as alone,
        quick_train(Spy(Counter(5), look_from_elsewhere), 64) as watched,
    ):
        looks += [watched.predict, watched.algo.predict]
        assert not differences(alone.learn(64).algo, watched.learn(64).algo, LEARNED)


def test_a_checkpoint_without_its_replay_table_warms_up_again():
    config = {**QUICK_REPLAY, "checkpoint_every": 64, "train_every": 1, "eval_episodes": 0}
    baconian.train("dqn", Counter, 200, out="run", config=config, quiet=True).close()
    with baconian.load("run", 128, env=Counter, quiet=True) as older:
        updates = older.algo.get_count("train", "TRAIN")
        with pytest.warns(UserWarning, match="warms up again|nothing was learned"):
            older.learn(QUICK_REPLAY["warm_up_steps"] - 1)
        assert older.learn(5).algo.get_count("train", "TRAIN") == updates + 5


def test_the_updates_for_each_step_are_the_same_at_any_number_of_environments():
    def updates(num_envs):
        config = {**QUICK_REPLAY, "warm_up_steps": 64, "train_every": 4, "num_envs": num_envs}
        with baconian.train("dqn", Counter, 256, config=config, quiet=True) as trained:
            return trained.algo.get_count("train", "TRAIN")

    assert updates(1) == updates(64) == (256 - 64) / 4 + 1


class Doubling(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.env.pay = 2.0 if isinstance(env, Paid) else 0.0
        self.set_wrapper_attr("length", 3)


class FourValues(Paid):
    def step(self, action):
        return *super().step(action)[:3], {}


class Mending(Doubling):
    def step(self, action):
        observation, reward, done, info = self.env.step(action)
        return observation, reward, done, False, info


@pytest.mark.parametrize(("kind", "wrapper"), [(Paid, "Doubling"), (FourValues, "Mending")])
def test_a_specs_wrapper_changes_and_mends_what_it_wraps(kind, wrapper):
    with quick_train(kind, 64, config={"wrappers": [f"{__name__}:{wrapper}"]}) as trained:
        assert trained.evaluate(1).returns == [6]


def test_the_training_function_as_eval_env_makes_another_environment():
    made = []

    def maker():
        made.append(Counter())
        return made[-1]

    quick_train(maker, 64, eval_env=maker).close()
    assert [env.total for env in made] == [64, 4]


def test_a_rig_in_a_worker_cannot_be_evaluated_beside_it(tmp_path):
    class Locked(Counter):
        def __init__(self):
            super().__init__()
            (tmp_path / "lock").touch(exist_ok=False)

        def close(self):
            (tmp_path / "lock").unlink()

    with pytest.raises(error.UsageError, match="evaluations need one more environment"):
        quick_train(Locked, 64, config={"env_workers": 1})


WAGES = """
import dataclasses, toy_envs

@dataclasses.dataclass
class Terms:
    tip: int = 0

BONUS, TERMS, is_set_up, _rates = 0, Terms(), False, []

class Wage(toy_envs.Counter):
    pay = [1]

    def __init__(self):
        global is_set_up
        super().__init__()
        if not is_set_up:
            is_set_up, _rates[:] = True, [1000]
        self.wage = self.pay[0] + BONUS + TERMS.tip + sum(_rates)

    def step(self, action):
        return self.count, self.wage, True, False, {}
"""


def test_workers_get_what_the_script_set_in_a_class_or_a_module(tmp_path, monkeypatch):
    (tmp_path / "wages.py").write_text(WAGES)
    monkeypatch.syspath_prepend(tmp_path)
    import wages

    wages.Wage.pay[0], wages.BONUS, wages.TERMS.tip = 3, 10, 100
    with VectorEnv(wages.Wage, 1, workers=1) as envs:
        steps = Sampler.sample(envs, RandomActor(envs.env_spec, 0), 1)
    assert steps.reward_set.tolist() == [1113]


def test_environments_that_share_one_array_each_show_their_own_value():
    class Shared(Counter):
        screen = np.zeros(1, np.float32)

        def step(self, action):
            self.screen[:] = self.length
            return self.screen, 0.0, False, False, {}

    lengths = iter([5, 7])
    with VectorEnv(lambda: Shared(next(lengths)), 2) as envs:
        assert Sampler.sample(envs, Scatter(envs), 2).new_state_set.ravel().tolist() == [5, 7]


def test_running_statistics_are_refused_inside_a_class_that_is_no_wrapper():
    env = Counter()
    env.inner = wrappers.NormalizeObservation(Counter())
    with pytest.raises(error.UsageError, match="NormalizeObservation cannot be used"):
        sampled(env, 1)


def test_a_generator_in_an_attribute_follows_the_seed():
    first, second = Priced(), Priced()
    second.rng = np.random.default_rng()
    assert sampled(first, 20).reward_set.tolist() == sampled(second, 20).reward_set.tolist()
    assert first.rng.random() == np.random.default_rng(0).random()


def test_a_key_that_a_filter_drops_need_not_be_declared():
    env = Shows(spaces.Dict(a=spaces.Discrete(3)), {"a": 1, "b": 2})
    env.step = lambda action: (env.value, 0.0, True, False, {})
    assert len(sampled(wrappers.FilterObservation(env, ["a"]), 1)) == 1


def test_a_callback_may_play_in_the_training_object():
    class Play(Callback):
        def on_evaluation(self, run, result):
            env.step(env.reset()[0])

    env, config = Counter(length=50), {"eval_every": 64}
    quick_train(env, 200, out="run", config=config, eval_env=Counter, callbacks=Play()).close()
    assert [row["length"] for row in rows_of("run/episodes.csv")] == ["50"] * 4


def test_costs_that_a_cut_has_spared_neither_stop_a_run_nor_make_its_best():
    class Fined(Paid):
        """The first evaluation never ends. The second does, and costs more than the cut one."""

        def step(self, action):
            self.terminates, self.pay = self.total >= 18, -1.0 if self.total < 18 else -50.0
            return super().step(action)

    config = {"eval_every": 64, "eval_episode_limit": 9}
    with pytest.warns(UserWarning, match="cut at 9 steps"):
        options = {"config": config, "eval_env": Fined(), "callbacks": StopAtReturn(-20)}
        quick_train(Counter, 128, out="run", **options).close()
    assert [row["eval_return"] for row in rows_of("run/progress.csv")] == ["-9.0", "-100.0"]
    with baconian.load("run", checkpoint="best") as best:
        assert best.step == 128
    assert Score(9, cut_episodes=1).standing > Score(8).standing


def test_another_thread_may_evaluate_and_save_while_the_agent_learns():
    def look():
        has_begun.wait()
        for number in range(3):
            results.append(watched.evaluate(2).lengths)
            watched.save(f"saved-{number}")

    has_begun, results, env = threading.Event(), [], Spy(Counter(5))
    with quick_train(Counter(5), 64) as alone, quick_train(env, 64) as watched:
        env.watch = lambda env: has_begun.set()
        thread = threading.Thread(target=look)
        thread.start()
        watched.learn(512)
        thread.join()
        assert results == [[5, 5]] * 3
        assert not differences(alone.learn(512).algo, watched.algo, LEARNED)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_looks_leave_the_moves_of_a_self_play_opponent_alone(algorithm):
    class Duel(Counter):
        opponent = None

        def step(self, action):
            move = self.opponent.predict(self.count, deterministic=False) if self.opponent else 0
            observation, _, *rest = super().step(action)
            return observation, float(action == move), *rest

    class Look(Callback):
        def on_episode(self, run, total_reward, length):
            run.algo.predict([0.0])

    def trained(callbacks, eval_episodes):
        env, config = Duel(4), {**own, "eval_episodes": eval_episodes, "eval_every": 32}
        env.opponent = baconian.train(algorithm, env, 64, config=config, quiet=True)
        return env.opponent.learn(64, callbacks=callbacks)

    own = QUICK if algorithm == "ppo" else {**QUICK_REPLAY, "epsilon_final": 0.9}
    with trained((), 0) as alone, trained(Look(), 2) as watched:
        assert not differences(alone.algo, watched.algo, LEARNED)


def test_a_threads_predict_leaves_the_memory_of_a_runs_evaluation_alone():
    def pendulum():
        return gymnasium.make("Pendulum-v1", max_episode_steps=5)

    def look_from_elsewhere(env):
        for look in looks:
            thread = threading.Thread(target=look, args=(np.ones(3),))
            thread.start(), thread.join()

    class Note(Callback):
        def on_evaluation(self, run, result):
            scores.append(result.returns)

    looks, scores, elsewhere = [], [], Spy(pendulum(), look_from_elsewhere)
    config = {**QUICK_REPLAY, "recurrent_size": 4, "actor_lr": 0.0, "eval_episodes": 1}
    options = {"config": config, "eval_env": elsewhere, "callbacks": Note(), "quiet": True}
    with baconian.train("rdpg", pendulum, 40, **options) as trained:
        trained.algo.scaler.update_scaler = lambda rows: None
        looks.append(trained.predict)
        trained.learn(5, callbacks=Note())
    assert scores[0] == scores[1]
