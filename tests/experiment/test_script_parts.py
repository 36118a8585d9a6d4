"""The wrappers and the smaller helpers that scripts use."""

import numpy as np
import pytest

from baconian.algo import (
    DQN,
    ConstantActionPolicy,
    MLPQValueFunction,
    UniformRandomPolicy,
)
from baconian.common.error import ShapeNotCompatibleError
from baconian.core import Parameters
from baconian.envs import (
    ActionWrapper,
    RewardWrapper,
    Sampler,
    StepObservationWrapper,
    make,
)
from baconian.envs.borrowing import around, for_evaluation
from baconian.envs.sampler import RandomActor
from baconian.experiment import Agent
from test_scripts import build_ppo, layers


class Reversed(ActionWrapper):
    def _action(self, action):
        return -np.asarray(action)


class Doubled(RewardWrapper):
    def _reward(self, observation, action, reward, done, info):
        return 2 * reward


def test_wrappers_change_their_part_and_pass_on_the_rest():
    plain, inner = make("Pendulum-v1"), make("Pendulum-v1")
    wrapped = Doubled(Reversed(StepObservationWrapper(inner, step_limit=200)))
    for env in (plain, wrapped):
        env.seed(3)
    np.testing.assert_equal(wrapped.reset(), [*plain.reset(), 0])
    wrapped.set_status("TRAIN")
    (ours, reward, *_), (theirs, half, *_) = wrapped.step([[1.0]]), plain.step([-1.0])
    np.testing.assert_equal((ours, wrapped.get_state(), reward), ([*theirs, 1], ours, 2 * half))
    assert inner.get_status() == wrapped.get_status() == {"status": "TRAIN", "step": 1}
    assert wrapped.name == f"{inner.name}_wrapper_wrapper_wrapper"
    assert (wrapped.step_limit, wrapped.unwrapped._max_episode_steps) == (200, 200)
    assert inner.observation_space.high.tolist() == inner.env_spec.obs_space.high.tolist()
    assert wrapped.observation_space.high.tolist() == [1, 1, 8, 200]

    twin = for_evaluation(around(wrapped))
    (episode,) = Sampler.sample(twin, RandomActor(twin.env_spec, 0), 1, "trajectory").trajectories
    assert episode.new_state_set[:, -1].tolist() == list(range(1, 201))
    assert not episode.terminated_set.any()
    assert inner.total_step_count_fn() == 1


def test_a_run_records_no_id_for_a_wrapped_task(workspace):
    env = Doubled(make("Pendulum-v1"))
    ppo = build_ppo(env, "ppo")
    agent = Agent("agent", env, ppo, env.env_spec)
    assert (env.env_id, agent.train_envs.env_id) == ("Pendulum-v1", None)


def test_a_subclass_reads_its_own_keys(workspace):
    class Mine(DQN):
        required_key_dict = DQN.required_key_dict | {"MINE": 1}

    spec = make("CartPole-v1").env_spec
    network = MLPQValueFunction(spec, "q", "q", layers(1))
    settings = {"target_decay": 0.75, "MINE": 2, "xla": False}
    with pytest.raises(ValueError, match="no setting 'STRAY'"):
        Mine(spec, settings | {"STRAY": 3}, network, name="stray")
    dqn = Mine(spec, settings, network)
    dqn.parameters.set("MINE", 4)
    assert (dqn.parameters("MINE"), dqn.config("MINE")) == (4, 4)


def test_policies_without_networks_copy_and_check(workspace):
    spec = make("Pendulum-v1").env_spec
    first = ConstantActionPolicy(spec, {"ACTION_VALUE": np.array([1.5])})
    second = first.make_copy(name="second", config_or_config_dict={"ACTION_VALUE": np.zeros(1)})
    assert second.forward() == 0
    assert second.copy_from(first) and second.forward() == 1.5
    with pytest.raises(TypeError, match="cannot copy from a UniformRandomPolicy"):
        second.copy_from(UniformRandomPolicy(spec))
    with pytest.raises(ValueError, match="lies outside"):
        ConstantActionPolicy(spec, {"ACTION_VALUE": [3.0]}, "third")


def test_the_first_record_of_a_method_has_its_counter(workspace):
    env = make("Pendulum-v1")
    agent = Agent("agent", env, build_ppo(env, "ppo"), env.env_spec)
    agent.init()
    for _ in range(2):
        agent.sample(env, 1, "TEST")
    assert [entry["sample_counter"] for entry in agent.recorder.get_log("sum_reward")] == [0, 1]


@pytest.mark.parametrize("rows", [1, 3, 8])
def test_a_q_function_takes_discrete_actions_as_indices_or_one_hot(workspace, rows):
    spec = make("Acrobot-v1").env_spec
    q = MLPQValueFunction(spec, "q", "q", layers(1))
    q.init()
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(rows, 6)), np.arange(rows) % 3
    one_hot = np.eye(3)[actions]
    expected = workspace.session.run(q.q_tensor, {q.state_input: states, q.action_input: one_hot})
    for given in (actions, actions[:, None], one_hot):
        np.testing.assert_allclose(q.forward(states, given), expected, rtol=1e-6)
    np.testing.assert_allclose(q.forward(states[0], one_hot[0]), expected[:1], rtol=1e-5)
    with pytest.raises(ShapeNotCompatibleError, match=f"2 actions for {rows} observations"):
        q.forward(states, [0, 1])


def test_a_space_follows_numpy_s_seed_until_it_has_its_own():
    env = make("Pendulum-v1")
    env.reset()
    space = env.action_space

    def drawn_after(seed):
        np.random.seed(seed)
        return space.sample().tolist()

    assert drawn_after(1) == drawn_after(1) != drawn_after(2)
    space.seed(0)
    assert drawn_after(1) != drawn_after(1)


def test_parameters_keep_arrays(tmp_path):
    Parameters({"mean": np.ones((2, 1), np.float32)}).save(tmp_path, 0, "p")
    loaded = Parameters({"mean": np.zeros((2, 1), np.float32)})
    loaded.load(tmp_path, "p", 0)
    np.testing.assert_array_equal(loaded("mean"), np.ones((2, 1), np.float32), strict=True)
