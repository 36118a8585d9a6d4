import gymnasium
import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.algo import DDPG, DQN, MBPO, PPO, SAC, Algo, Dyna, ModelEnsembleAlgo, Sight
from baconian.algo.dynamics import (
    ContinuousMLPGlobalDynamicsModel,
    EquationsModel,
    Fitting,
    FixedEpisodeLengthTerminalFunc,
    LinearDynamicsModel,
    ModelEnsemble,
    PendulumRewardFunc,
    WorldEnv,
)
from baconian.algo.learners.imagination import Imagination, RealStates
from baconian.common import RunningStandardScaler, error
from baconian.common.spaces import Discrete
from baconian.config import DictConfig
from baconian.config.spec import resolve_spec
from baconian.core import EnvSpec
from baconian.envs import make
from baconian.envs.gym_env import GymEnv
from baconian.envs.sampler import Sampler
from baconian.experiment import (
    Agent,
    DynaFlow,
    Experiment,
    MEPPO_Flow,
)
from baconian.tf import make_mlp_config
from helpers import QUICK_REPLAY, new_algo, quick_train, steps_of
from model_helpers import LINE, Fenced, Strict, add, dyna_flow_of


def height(states, actions, new_states):
    return new_states[:, 0]


def test_rollouts_end_are_cut_short_and_drop_what_diverges(workspace):
    model = EquationsModel(LINE, lambda s, a: tf.where(tf.equal(s, -9), np.nan, s + a))
    env = model.return_as_env()
    env.set_terminal_reward_func(lambda s, a, new: new[:, 0] >= 2, height)
    learner, starts = Pusher(LINE), RealStates(np.float32([[0], [-5], [-10]]), np.ones((3, 0)))
    learner.action = 1.0
    steps = Imagination(env.world, learner, explores=True)(starts, starts, 3, seed=0)
    rollouts = {e.env_index_set[0]: e for e in steps.split_episodes()}
    assert [rollouts[i].reward_set.tolist() for i in range(3)] == [[1, 2], [-4, -3, -2], [-9]]
    assert [rollouts[i].terminated_set.any() for i in range(3)] == [True, False, False]
    assert steps.done_set.sum() == 3


def test_a_users_predict_is_asked_in_imagination_and_agrees_with_the_graph(workspace):
    class Own(SAC):
        def predict(self, *args, **kwargs):
            return super().predict(*args, **kwargs) / 2

    env = EquationsModel(LINE, add).return_as_env()
    env.set_terminal_reward_func(None, height)
    starts = RealStates(np.float32([[0], [-5]]), np.ones((2, 0)))
    for cls in (SAC, Own):
        learner = new_algo(cls, LINE, cls.__name__, scale_observations=True)
        learner.observations.update(starts.observations)
        steps = Imagination(env.world, learner, explores=False)(starts, starts, 3, seed=0)
        expected = learner.predict(steps.state_set, deterministic=True)
        np.testing.assert_allclose(steps.action_set, expected, atol=1e-5)


@pytest.mark.parametrize(("spec", "learner"), [("dyna", "sac"), ("me-ppo", "ppo")])
def test_no_real_or_imagined_step_is_forbidden(spec, learner):
    config = {"xla": False, "model": "linear", "reward_hidden_sizes": [4], "learner": learner}
    config |= {"warm_up_steps": 30, "train_every": 15, "rollouts": 20, "rollout_length": 3}
    config |= {"dynamics_model_train_iter": 2, "model_free_algo_train_iter": 1, "eval_episodes": 1}
    config |= {"learner_config": {"hidden_sizes": [4], "batch_size": 8}}
    config |= {"policy_rounds": 1, "validation_trajectory_count": 4} if spec == "me-ppo" else {}
    env = Strict(Fenced())
    with baconian.train(spec, env, 45, config=config, quiet=True) as agent:
        steps = agent.algo._imagined()
        assert agent.algo.test_dynamics(GymEnv(env), 10)
        assert len(Sampler.sample(agent.algo.dynamics_env, agent.algo, 5)) == 5
    assert not steps.env_spec.choices.are_forbidden(steps.action_set, steps("mask_set")).any()
    for states, masks in zip((steps.state_set, steps.new_state_set), steps.masks(), strict=True):
        np.testing.assert_array_equal(masks, np.round(states).clip(0, 2) != [0, 1, 2])


def test_a_model_is_a_tensor_env_that_another_agent_trains_in(workspace):
    members = [LinearDynamicsModel(LINE, [[1, 1]], [0], name=f"member{k}") for k in range(2)]
    dynamics = ModelEnsemble(members).return_as_env()
    dynamics.set_terminal_reward_func(lambda s, a, new: new[:, 0] > 6, height)
    dynamics.init()
    env = WorldEnv(dynamics.world, starts=[[5.0]], max_episode_steps=4)
    assert env.reset(seed=0)[0] == 5
    assert [env.step([1.0])[1:3] for _ in range(2)] == [(6, False), (7, True)]
    with quick_train(env, 64, config={"num_envs": 3}) as agent:
        assert agent.step >= 64


@pytest.mark.parametrize("cls", [Dyna, MBPO])
def test_a_learner_values_an_action_that_only_the_model_has_tried(workspace, cls):
    spec = EnvSpec(LINE.obs_space, Discrete(2))
    learner = new_algo(DQN, spec, learning_rate=0.02, gamma=0.0, n_step=1, epsilon_final=1.0)
    config = DictConfig.from_template(cls.template, warm_up_steps=0, rollouts=200)
    algo = cls(spec, EquationsModel(spec, add), learner, config, reward_func=height)
    algo.init()
    algo.append_to_memory(steps_of(spec, *[([3.0], 0, [3.0], False, 3.0)] * 8))
    for _ in range(8):
        algo.train()
    np.testing.assert_allclose(learner.q_values([3.0])[0], [3, 4], atol=0.1)


def test_mbpo_lengthens_its_rollouts_over_the_run(workspace):
    learner = new_algo(SAC, LINE)
    settings = {"rollouts": 10, "final_rollout_length": 5, "model_free_algo_train_iter": 1}
    config = DictConfig.from_template("mbpo", **settings)
    algo = MBPO(LINE, EquationsModel(LINE, add), learner, config, reward_func=height)
    algo.init()
    algo.planned_steps = 8
    algo.append_to_memory(steps_of(LINE, *[([0.0], [1.0], [1.0], False, 1.0)] * 4))
    algo.train()
    assert learner.replay_buffer.nb_entries == 4 + 10 * 3


class Pusher(Algo):
    """Its one action grows by 1 each time that it trains, up to 3."""

    action = -1.0

    def predict(self, obs, **_):
        return np.full((len(obs), 1), self.action)

    def append_to_memory(self, samples):
        pass

    def train(self, *_, **__):
        self.action = min(self.action + 1, 3)
        return {}


def ensemble_algo(**settings):
    slopes = (1, 2, 3, -1)
    members = [LinearDynamicsModel(LINE, [[1, k]], [0], name=f"member{k}") for k in slopes]
    config = DictConfig.from_template(
        "me-ppo", rollout_length=2, **{"validate_every": 1, **settings}
    )
    algo = ModelEnsembleAlgo(LINE, ModelEnsemble(members), Pusher(LINE), config, reward_func=height)
    algo.init()
    algo.append_to_memory(steps_of(LINE, ([0.0], [1.0], [1.0], False, 1.0)))
    return algo


def test_validation_gives_the_share_of_members_that_show_a_gain(workspace):
    algo = ensemble_algo()
    algo.validate()
    algo.model_free_algo.train()
    assert [algo.validate(), algo.validate()] == [0.75, 0]

    # Stopping early would spare a rollout its costs.
    algo.dynamics_env.set_terminal_reward_func(
        None, lambda s, a, n: tf.where(s[:, 0] > 0, np.nan, -1.0)
    )
    algo.validate()
    algo.model_free_algo.train()
    assert algo.validate() == 0


@pytest.mark.parametrize(
    ("settings", "rounds"),
    [
        ({}, 4 + 2),
        ({"validation_threshold": 0.8, "validation_patience": 3}, 3),
        ({"policy_rounds": 2}, 2),
        ({"validate_every": 3}, 12),
    ],
)
def test_the_rounds_stop_when_too_few_members_gain(workspace, settings, rounds):
    assert ensemble_algo(**settings).train()["algo_rounds"] == rounds


def test_the_learners_settings_are_changed_one_by_one_and_checked():
    given = {"learner_config.gamma": 0.5, "learner_config": {"tau": np.float32(0.25)}}
    settings = resolve_spec("mbpo", "Mine-v0", config=given).config["learner_config"]
    assert settings.items() >= {"gamma": 0.5, "tau": 0.25, "batch_size": 128}.items()
    for key, message in (
        ("gama", "learner_config.*mean 'gamma'"),
        ("train_iter", "Set model_free"),
    ):
        with pytest.raises(error.InappropriateParameterSetting, match=message):
            baconian.train("mbpo", "Pendulum-v1", config={f"learner_config.{key}": 1})


def test_dyna_takes_an_on_policy_learner(workspace):
    config = DictConfig.from_template("ppo", xla=False, hidden_sizes=[])
    learner = PPO.from_config(LINE, config)
    algo = Dyna(LINE, EquationsModel(LINE, add), learner, {}, reward_func=height)
    algo.init()
    data = steps_of(LINE, ([0.0], [2.0], [2.0], True, 2.0), ([0.0], [0.0], [0.0], True, 0.0))
    before = learner.predict([0.0], deterministic=True)
    assert "ppo_policy_average_kl" in algo.train(batch_data=data, state="state_agent_training")
    assert learner.predict([0.0], deterministic=True) > before
    assert len(data) == 2


def recording_flow(cls, scores=(), **settings):
    """A flow whose every pass samples 10 steps, and the log of its calls."""
    calls, clock, scores = [], [0], iter(scores)

    def step(key):
        def call(batch_data=None):
            clock[0] += 10 * (key == "sample_from_real_env")
            calls.append((clock[0], key, batch_data))
            return next(scores) if key.startswith("validate") else key

        return {"func": call}

    config = dict.fromkeys(cls.required_key_dict, 0) | settings
    flow = cls(lambda: clock[0], config, {key: step(key) for key in cls.required_func})
    flow.collector.bind("steps", lambda: clock[0])
    flow.end_point = {"steps": 40}
    flow.launch()
    return calls


def test_each_step_of_a_dyna_flow_has_its_own_timer(workspace):
    calls = recording_flow(
        DynaFlow,
        TRAIN_ALGO_EVERY_REAL_SAMPLE_COUNT_FROM_REAL_ENV=20,
        WARM_UP_DYNAMICS_SAMPLES=30,
        TEST_DYNAMICS_EVERY_REAL_SAMPLE_COUNT=30,
        START_TEST_ALGO_AFTER_SAMPLE_COUNT=30,
    )
    times = {key: [t for t, called, _ in calls if called == key] for key in DynaFlow.required_func}
    assert times["train_algo"] == [20, 40]
    assert times["train_dynamics"] == [10, 20, 30, 40]
    assert times["train_algo_from_synthesized_data"] == [30, 40]
    assert (times["test_dynamics"], times["test_algo"]) == ([30], [40])
    assert {key: data for _, key, data in calls if data} == {
        "train_dynamics": "sample_from_real_env",
        "train_algo_from_synthesized_data": "sample_from_dynamics_env",
    }


def test_an_meppo_flow_trains_until_the_score_stays_low_and_ends(workspace):
    calls = recording_flow(
        MEPPO_Flow,
        scores=[0.1, 0.9, 0.1, 0.1],
        WARM_UP_DYNAMICS_SAMPLES=30,
        VALIDATION_THRESHOLD=0.7,
        VALIDATION_EVERY_FICTITIOUS_SET=3,
        SAMPLE_BEYOND_STOP_IMPROVEMENT=2,
    )
    times = [time for time, key, _ in calls if key == "train_algo_from_synthesized_data"]
    assert times == [30] * 12 + [40]


def test_a_dyna_script_runs_and_its_agent_loads(workspace):
    env = make("Pendulum-v1")
    spec, layers = env.env_spec, make_mlp_config([8], 3)
    scalers = [RunningStandardScaler(dims, epsilon=0.1) for dims in (3, 1, 3)]
    first = ContinuousMLPGlobalDynamicsModel(
        spec, "m", "m", layers, 0.01, *scalers, fitting=Fitting(0, None, 0, xla=False)
    )
    model = ModelEnsemble(first, n_models=2, env_spec=spec)
    learner = DDPG.from_config(spec, DictConfig.from_template("ddpg", **QUICK_REPLAY))
    config = {"dynamics_model_train_iter": 30, "model_free_algo_train_iter": 2}
    config |= {"policy_rounds": 0, "warm_up_steps": 0, "model_train_every": 0}  # The flow's jobs
    algo = ModelEnsembleAlgo(spec, model, learner, config)
    limit = FixedEpisodeLengthTerminalFunc(200, algo.dynamics_env.total_step_count_fn)
    algo.set_terminal_reward_function_for_dynamics_env(limit, PendulumRewardFunc())
    agent = Agent("agent", env, algo, spec)
    flow = dyna_flow_of(
        (agent.train, (), {"state": "state_agent_training"}),
        (agent.train, (), {"state": "state_agent_training"}),
        (agent.train, (), {"state": "state_dynamics_training"}),
        None,
        (algo.test_dynamics, (env, 20), {}),
        (agent.sample, (env, 50), {"store_flag": True}),
        (agent.sample, (algo.dynamics_env, 10), {}),
        end_point={"TOTAL_AGENT_TRAIN_SAMPLE_COUNT": 180},
    )
    Experiment("dyna", agent, env, flow, out="run", quiet=True).run()
    assert (agent.step_count, learner.get_count("train", "TRAIN")) == (150, 6)
    assert algo.recorder.get_log("dynamics_model_model_1_average_loss")[-1]["value"] > 0

    observation, action = gymnasium.make("Pendulum-v1").reset(seed=0)[0], [1.0]
    sight = Sight(tf.constant(learner.observations(observation)), None, tf.zeros([1, 0]))
    greedy, _ = algo.workspace.session.run(algo.act(sight, None))
    assert greedy == algo.predict(observation, deterministic=True)

    with baconian.load("run") as loaded:
        assert loaded.predict(observation) == learner.predict(observation, deterministic=True)
        predictions = [
            each.predict(observation, action) for each in (model, loaded.algo.dynamics_model)
        ]
        np.testing.assert_array_equal(*predictions)
