import functools
import itertools
import multiprocessing
import zlib

import numpy as np
import pytest

import baconian
from baconian.common import error
from baconian.common.state import restore, take_snapshot
from baconian.envs import GymEnv, Sampler, VectorEnv, make
from baconian.envs.borrowing import for_evaluation
from baconian.envs.sampler import SamplingPaused
from toy_envs import Counter


class Wobble:
    """An actor whose continuous action depends on the observation alone."""

    def __init__(self, envs):
        self.size = envs.env_spec.flat_action_dim

    def predict(self, obs, batch_flag=False):
        return np.sin(100 * obs[..., : self.size])


class Zero:
    def predict(self, obs, batch_flag=False):
        return np.zeros(len(obs), int) if batch_flag else 0


def test_make_gives_the_classic_interface():
    env = make("Pendulum-v1")
    assert env.observation_space.contains(env.reset())
    steps = [env.step(np.zeros((1, 1))) for _ in range(env.unwrapped._max_episode_steps)]
    assert [done for _, _, done, _ in steps] == [False] * 199 + [True]
    assert steps[-1][2] is True
    assert steps[-1][3]["TimeLimit.truncated"]
    np.testing.assert_array_equal(env.get_state(), steps[-1][0])
    env.reset()
    assert (env.total_step_count_fn(), env.trajectory_level_step_count) == (200, 0)


@pytest.mark.parametrize(
    ("old", "new"), [("Pendulum-v0", "Pendulum-v1"), ("HalfCheetah-v2", "HalfCheetah-v5")]
)
def test_a_retired_id_is_refused_with_its_successor(old, new):
    for use in (make, GymEnv, lambda env_id: baconian.train("ppo", env_id)):
        with pytest.raises(error.EnvNotExistedError, match=f"Use {new}"):
            use(old)


@pytest.mark.parametrize(
    ("terminates", "truncates"), [(True, False), (False, True), (True, True)], ids=str
)
def test_episode_ends_keep_their_kind_and_their_last_observation(terminates, truncates):
    data = Sampler.sample(GymEnv(Counter(2, terminates, truncates)), Zero(), 5)
    assert data.state_set[:, 0].tolist() == [0, 1, 0, 1, 0]
    assert data.new_state_set[:, 0].tolist() == [1, 2, 1, 2, 1]
    assert data.done_set.tolist() == [False, True, False, True, False]
    assert data.terminated_set.tolist() == [False, terminates, False, terminates, False]


def test_a_reset_is_no_step_among_several_environments():
    lengths, finished = iter([2, 3]), []
    envs = VectorEnv(lambda: Counter(next(lengths)), num_envs=2)
    envs.episode_listeners.append(lambda x: finished.append((x.step, x.total_reward, x.length)))
    data = Sampler.sample(envs, Zero(), 12)
    np.testing.assert_array_equal(data.new_state_set, data.state_set + 1)
    assert finished == [(3, 2, 2), (6, 3, 3), (7, 2, 2), (11, 2, 2), (12, 3, 3)]


def test_short_episodes_do_not_crowd_out_long_ones():
    lengths = iter([1, 5])
    envs = VectorEnv(lambda: Counter(next(lengths)), num_envs=2)
    episodes = Sampler.sample(envs, Zero(), 4, "trajectory")
    assert sorted(map(len, episodes.trajectories)) == [1, 1, 5, 5]


def test_sampling_goes_on_from_where_the_owner_left_the_environment():
    env = GymEnv(Counter(9))
    Sampler.sample(env, Zero(), 2)
    assert Sampler.sample(env, Zero(), 1).state_set.item() == 2
    env.step(0)
    assert Sampler.sample(env, Zero(), 1).state_set.item() == 4
    env.reset()
    assert Sampler.sample(env, Zero(), 2).state_set[0] == 0
    assert Sampler.sample(env, Zero(), 1, "trajectory").get_sum_of("reward_set") == 9


def test_steps_do_not_chain_across_a_reset_and_the_actor_hears_of_each_start():
    class Listener(Zero):
        starts = 0

        def begin_episodes(self, env_indices):
            self.starts += len(env_indices)

    env, actor = GymEnv(Counter(4)), Listener()
    data = Sampler.sample(env, actor, 2)
    data.union(Sampler.sample(env, actor, 1))
    env.reset()
    data.union(Sampler.sample(env, actor, 6))
    assert data.chain()[1].tolist() == [1, 1, 0, 1, 1, 1, 0, 1, 0]
    assert actor.starts == len(data.split_episodes()) == 3


def test_an_environments_own_seed_decides_its_episodes():
    starts = []
    for seed in (3, 3, 4):
        env = make("CartPole-v1")
        env.seed(seed)
        starts.append(tuple(Sampler.sample(env, Zero(), 1).state_set[0]))
        starts[-1] += tuple(env.action_space.sample() for _ in range(20))
    assert starts[0] == starts[1] != starts[2]


def test_every_episode_of_every_run_starts_differently():
    starts = set()
    for seed in (0, np.int64(1)):
        envs = VectorEnv("CartPole-v1", num_envs=2, seed=seed)
        for vector in (envs, for_evaluation(envs)):
            episodes = Sampler.sample(vector, Zero(), 4, "trajectory").trajectories
            starts |= {tuple(episode.state_set[0]) for episode in episodes}
    assert len(starts) == 16


def test_workers_give_the_same_steps_and_leave_no_process():
    samples = []
    for workers in (0, 2):
        with VectorEnv("Pendulum-v1", num_envs=3, workers=workers, seed=0) as envs:
            samples.append(Sampler.sample(envs, Wobble(envs), 630).as_dict())
            assert len(multiprocessing.active_children()) == workers
    np.testing.assert_equal(*samples)
    assert not multiprocessing.active_children()


def test_a_workers_failure_is_reported():
    envs = VectorEnv(functools.partial(Counter, bad_step=2, bad="raise"), num_envs=2, workers=1)
    with pytest.raises(error.WorkerError, match="the motor stalled"):
        Sampler.sample(envs, Zero(), 10)
    assert not multiprocessing.active_children()


class Scatter:
    """Any action of the space, as the observation decides."""

    def __init__(self, envs):
        self.space = envs.env_spec.action_space

    def predict(self, obs, batch_flag):
        return self.space.sample_batch(len(obs), np.random.default_rng(zlib.crc32(obs.tobytes())))


def test_an_environment_that_does_not_repeat_itself_is_said_to_once():
    class Drifting(Counter):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, np.random.default_rng().random(), *rest

    envs = VectorEnv(functools.partial(Drifting, length=9), 3)
    Sampler.sample(envs, Scatter(envs), 6)
    envs.close()
    with pytest.warns(UserWarning, match="does not repeat itself") as warned:
        steps = Sampler.sample(envs, Scatter(envs), 3)
    assert (len(warned), steps.start_set.all(), steps.state_set.any()) == (1, True, False)


@pytest.mark.filterwarnings("error:The environment does not repeat")
@pytest.mark.parametrize(
    "env_id",
    [
        *("CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"),
        *("LunarLander-v3", "LunarLanderContinuous-v3", "InvertedPendulum-v5", "Reacher-v5"),
        *("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5", "Humanoid-v5"),
    ],
)
def test_a_paused_sample_is_finished_by_other_environments(env_id):
    if env_id.startswith("Lunar"):
        pytest.importorskip("Box2D")
    whole, paused, restored = (VectorEnv(env_id, 2, seed=seed) for seed in (0, 0, 1))
    actor, calls = Scatter(whole), itertools.count()
    with pytest.raises(SamplingPaused):
        Sampler.sample(paused, actor, 600, should_pause=lambda: next(calls) == 233)
    restore(restored.declare_state(), take_snapshot(paused.declare_state()))
    np.testing.assert_equal(
        Sampler.sample(restored, actor, 600).as_dict(), Sampler.sample(whole, actor, 600).as_dict()
    )


@pytest.mark.parametrize("field", ["reward", "observation"])
def test_a_value_that_is_not_finite_is_named_with_its_step(field):
    with pytest.raises(error.NonFiniteError, match=f"step 7, the {field}"):
        Sampler.sample(VectorEnv(Counter(bad_step=7, bad=field)), Zero(), 10)


def test_an_endless_test_episode_is_cut():
    twin = for_evaluation(VectorEnv(Counter(length=10**9)), fallback_time_limit=5)
    with pytest.warns(UserWarning, match="cut at 5 steps"):
        assert len(Sampler.sample(twin, Zero(), 1, "trajectory").trajectories[0]) == 5
    limited = for_evaluation(VectorEnv("MountainCar-v0"), fallback_time_limit=5)
    assert len(Sampler.sample(limited, Zero(), 1, "trajectory").trajectories[0]) == 200
