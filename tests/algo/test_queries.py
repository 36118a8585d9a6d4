"""Asking a trained network: it gives its agent's own numbers, and training stays the same."""

import numpy as np
import pytest
from gymnasium import spaces
from scipy import integrate, stats

import baconian
from baconian.algo import AWR, RDPG, ModelPredictiveControl
from baconian.algo.dynamics import EquationsModel
from baconian.common import Role, error
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.testing.contract import differences
from helpers import QUICK, QUICK_REPLAY, new_algo, new_awr, scramble
from model_helpers import LINE, add
from toy_envs import Bandit

FAR, LEVER = spaces.Box(90, 110, (2,)), spaces.Box(-2, 2, (1,))
OBS, ACTIONS = np.float32([[95, 101], [108, 92], [100, 99]]), np.float32([[-1], [0.5], [1.5]])
LINEAR = {"hidden_sizes": [], "eval_every": 0, "eval_episodes": 0}


def trained(algorithm, action_space=LEVER, **settings):
    env = Bandit(FAR, action_space, lambda obs, action: obs[0] - 50)
    config = {**(QUICK if algorithm == "ppo" else QUICK_REPLAY), **LINEAR, **settings}
    return baconian.train(algorithm, env, 64, config=config, quiet=True)


def outputs(algo, network, *more_inputs):
    """What a linear network makes of OBS, once they are standardised."""
    moments = algo.scaler.get_param()
    inputs = np.hstack([(OBS - moments["mean"]) / np.sqrt(moments["var"]), *more_inputs])
    kernel, bias = algo.workspace.session.run(network.network.variables)
    return inputs @ kernel + bias


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


def statistic(policy, name, other=None, **options):
    feeds = {each.state_input: OBS for each in (policy, other or policy)}
    return policy.compute_dist_info(name, feed_dict=feeds, other=other, **options)


def test_ppos_networks_answer_for_raw_observations_and_asking_changes_no_training():
    with trained("ppo") as agent, trained("ppo") as unasked:
        algo, policy = agent.algo, agent.algo.policy
        assert_close(algo.value_func.forward(OBS), outputs(algo, algo.value_func))
        means = 2 * outputs(algo, policy)
        deviation = algo.workspace.session.run(policy.stddev_output)
        assert_close(policy.act(OBS, None), means)
        gaussian = stats.norm(means, deviation)
        assert_close(statistic(policy, "log_prob", value=ACTIONS), gaussian.logpdf(ACTIONS)[:, 0])
        assert_close(statistic(policy, "entropy"), gaussian.entropy().mean())
        policy.forward(OBS)

        unasked.learn(64)
        new_means = 2 * outputs(unasked.algo, unasked.algo.policy)
        new_deviation = unasked.algo.workspace.session.run(unasked.algo.policy.stddev_output)
        spread = (deviation**2 + (means - new_means) ** 2) / (2 * new_deviation**2)
        kl = np.mean(np.log(new_deviation / deviation) + spread - 0.5)
        assert statistic(policy, "kl", unasked.algo.policy) == pytest.approx(kl, rel=0.02)

        assert not differences(agent.learn(64).algo, unasked.algo, [Role.MODEL, Role.LEARNER])


def test_dqns_networks_answer_for_raw_observations():
    with trained("dqn", spaces.Discrete(2), duelling=False) as agent:
        algo = agent.algo
        for network in (algo.q_value_func, algo.target_q_value_func):
            assert_close(network.forward(OBS), algo.learner.reward_unit * outputs(algo, network))
        assert_close(algo.q_value_func.forward(OBS), algo.q_values(OBS))


def test_sacs_networks_answer_for_raw_observations():
    with trained("sac") as agent:
        algo = agent.algo
        for critic in (*algo.critics, *algo.target_critics):
            in_units = outputs(algo, critic, ACTIONS / 2)
            assert_close(critic.forward(OBS, ACTIONS), algo.learner.reward_unit * in_units)
        assert_close(algo.actor.act(OBS, None), 2 * np.tanh(outputs(algo, algo.actor)[:, :1]))

        grid = 2 * np.tanh(np.linspace(-6, 6, 4001))
        feeds = {algo.actor.state_input: np.tile(OBS[:1], (len(grid), 1))}
        densities = algo.actor.compute_dist_info("prob", feed_dict=feeds, value=grid[:, None])
        entropy = integrate.trapezoid(-densities * np.log(densities + 1e-30), grid)
        assert algo.actor.compute_dist_info("entropy", feed_dict=feeds) == pytest.approx(
            entropy, abs=0.01
        )


@pytest.mark.parametrize(
    ("algorithm", "space", "inside", "outside"),
    [
        ("ddpg", LEVER, [[-2], [0], [2]], ([[0], [2.01], [0]], [-3], [np.nan])),
        ("dqn", spaces.MultiBinary(2), [0, 1], ([0, 2], [0, -1])),
    ],
)
def test_the_value_of_an_action_outside_the_space_is_refused(algorithm, space, inside, outside):
    with trained(algorithm, space) as agent:
        assert agent.q_values(OBS, inside).shape == (3,)
        for action in outside:
            with pytest.raises(error.StateOrActionOutOfBoundError, match="lies outside"):
                agent.q_values(OBS, action)


def test_a_recurrent_actor_answers_along_an_episode_and_leaves_the_memory_alone(workspace):
    algo = new_algo(RDPG, LINE, recurrent_size=4)
    scramble(algo.actor)
    episode = np.float32([[1], [-2], [0.5]])
    played = []
    for observation in episode:
        played.append(algo.predict(observation, deterministic=True)[0])
        along = algo.actor.forward(episode)
    assert_close(along, played)
    assert along[2] != algo.actor.forward(episode[2:])[0]


def test_two_policies_behind_an_encoder_are_compared_at_raw_observations(workspace):
    def network(observation):
        return observation[:, :1] - 100

    settings = {"xla": False, "hidden_sizes": [], "scale_observations": False, "action_std": 0.5}
    config, spec = DictConfig.from_template("awr", **settings), EnvSpec(FAR, LEVER)
    first, second = (AWR.from_config(spec, config, name, network=network) for name in "ab")
    for awr, slope in ((first, 0.0), (second, 0.1)):
        awr.init()
        awr.set_params({"actor": [slope, 0]})
    gaps = 0.1 * (OBS[:, 0] - 100)
    assert_close(statistic(first.policy, "kl", second.policy), np.mean(gaps**2) / (2 * 0.5**2))


def test_a_planner_refuses_a_policy_that_needs_another_algorithms_scaler(workspace):
    with pytest.raises(error.UsageError, match="scale_observations"):
        ModelPredictiveControl(LINE, EquationsModel(LINE, add), {}, new_awr(LINE).policy)


def test_asking_and_stepping_a_model_changes_no_later_fit():
    config = {"xla": False, "warm_up_steps": 40, "model_train_every": 40, "horizon": 2, "paths": 8}
    config |= {"model": "ensemble", "planner": "shooting", "dynamics_model_train_iter": 3}
    config |= {"eval_every": 0, "eval_episodes": 0, "model_hidden_sizes": [4]}

    def start():
        return baconian.train("mpc", "Pendulum-v1", 40, config=config, quiet=True)

    with start() as agent, start() as unasked:
        model, state, action = agent.algo.dynamics_model, np.float32([1, 0, 0]), np.float32([0])
        model.predict(state, action)
        model.predict_members(state, action)
        model.evaluate(agent.algo.memory)
        model.reset_state()
        model.step(action, allow_clip=True)
        agent.algo.dynamics_env.reset()
        agent.algo.dynamics_env.step(action)
        roles = [Role.MODEL, Role.LEARNER, Role.BULK]
        assert not differences(agent.learn(40).algo, unasked.learn(40).algo, roles)
