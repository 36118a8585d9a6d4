"""Scripts that build and drive the parts by hand."""

import signal
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.algo import PPO, MLPVValueFunc, NormalDistributionMLPPolicy
from baconian.common import PeriodicalEventSchedule, TrajectoryData, TransitionData
from baconian.common.error import UsageError
from baconian.config import GlobalConfig
from baconian.core import EnvSpec, get_global_status_collect
from baconian.envs import VectorEnv, make
from baconian.experiment import Agent, Experiment, Flow, create_train_test_flow
from baconian.testing.contract import differences
from baconian.tf import Workspace, create_new_tf_session
from helpers import path_to_import, rows_of, run_python

CONFIG = {
    "gamma": 0.995,
    "lam": 0.98,
    "policy_train_iter": 10,
    "value_func_train_iter": 10,
    "clipping_range": None,
    "kl_control": True,
    "batch_size": None,
    "beta": 1.0,
    "eta": 50,
    "value_func_memory_size": 10,
    "log_var_init": -1.0,
    "kl_target": 0.003,
    "policy_lr": 0.01,
    "value_func_lr": 0.01,
    "value_func_train_batch_size": 10,
    "lr_multiplier": 1.0,
}


def layers(outputs):
    shared = {"B_INIT_VALUE": 0.0, "TYPE": "DENSE"}
    return [
        {"ACT": "RELU", "NAME": "1", "N_UNITS": 16, "L1_NORM": 0.01, "L2_NORM": 0.01, **shared},
        {"ACT": "LINEAR", "NAME": "OUPTUT", "N_UNITS": outputs, **shared},
    ]


def build_ppo(env, name, xla=False, **options):
    spec = EnvSpec(obs_space=env.observation_space, action_space=env.action_space)
    value = MLPVValueFunc(
        env_spec=spec, name_scope=f"{name}_v", name=f"{name}_v", mlp_config=layers(1)
    )
    policy = NormalDistributionMLPPolicy(
        env_spec=spec,
        name_scope=f"{name}_policy",
        name=f"{name}_policy",
        mlp_config=layers(spec.flat_action_dim),
        output_low=spec.action_space.low,
        output_high=spec.action_space.high,
        reuse=False,
    )
    return PPO(
        env_spec=spec,
        config_or_config_dict=CONFIG if xla else {**CONFIG, "xla": False},
        value_func=value,
        stochastic_policy=policy,
        name=name,
        **options,
    )


def variables_of(ppo):
    owners = (ppo.policy, ppo.value_func, ppo)
    return [variable for owner in owners for variable in owner.parameters("tf_var_list")]


def play(env, ppo):
    data, state = TransitionData(ppo.env_spec), env.reset()
    for t in range(100):
        action = ppo.predict(state)
        assert action.shape == (1, 1)
        assert env.action_space.contains(action[0])
        new_state, reward, done, _ = env.step(action)
        data.append(
            state=state, new_state=new_state, action=action, reward=reward, done=done or t == 49
        )
        state = new_state
    trajectories = TrajectoryData(ppo.env_spec)
    trajectories.append(data)
    data.reset()
    assert (len(data), len(trajectories.trajectories[0])) == (0, 100)
    return trajectories


@pytest.fixture(params=["new session", "own graph"])
def sess(request):
    if request.param == "new session":
        session = create_new_tf_session()
        assert create_new_tf_session() is session
        yield session
        session.close()
    else:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            yield session
        assert not session.graph.finalized
    assert tf.executing_eagerly()


def test_two_ppos_copy_train_save_and_load(sess):
    env = make("Pendulum-v1")
    ppo, other = build_ppo(env, "ppo", xla=True), build_ppo(env, "other")
    ppo.init()
    other.copy_from(ppo)
    first = sess.run(variables_of(ppo))
    np.testing.assert_equal(sess.run(variables_of(other)), first)
    assert not {id(v) for v in variables_of(ppo)} & {id(v) for v in variables_of(other)}
    assert sess.run(ppo.policy.logvar_output) == pytest.approx([-1])
    assert (
        ppo.save(save_path="models", global_step=0, name=ppo.name)["check_point_save_name"] == "ppo"
    )

    ppo.append_to_memory(play(env, ppo))
    from_memory = ppo.train()
    passed = ppo.train(trajectory_data=play(env, ppo), train_iter=1, sess=sess)
    assert passed["policy_total_train_epoch"] == 1
    assert from_memory.keys() == {
        *("policy_average_loss", "policy_average_kl", "policy_average_entropy"),
        *("policy_total_train_epoch", "value_func_loss"),
        *("value_func_policy_exp_var", "value_func_policy_old_exp_var"),
    }
    assert len(ppo.recorder.get_log("value_func_loss")) == ppo.get_status()["train"] == 2
    assert all((a != b).any() for a, b in zip(sess.run(variables_of(ppo))[:9], first, strict=False))
    np.testing.assert_equal(sess.run(variables_of(other)), first)
    assert other.train(play(env, other))["policy_average_kl"] > 0

    ppo.save(save_path="models", global_step=1)
    ppo.load(path_to_model="models", model_name=ppo.name, global_step=0)
    np.testing.assert_equal(sess.run(variables_of(ppo)), first)
    assert ppo.parameters("beta", require_true_value=True) == CONFIG["beta"] == 1.0


def test_a_script_needs_no_session_and_importing_changes_nothing():
    script = """
import sys, baconian, baconian.cli, baconian.envs
assert "tensorflow" not in sys.modules
from test_scripts import *
env = make("Pendulum-v1")
ppo = build_ppo(env, "ppo")
ppo.init()
ppo.train(play(env, ppo))
assert tf.executing_eagerly()
before = ppo.predict([0, 1, 0], deterministic=True)
create_new_tf_session()
assert ppo.predict([0, 1, 0], deterministic=True) == before
"""
    result = run_python("-c", script, PYTHONPATH=path_to_import(__file__))
    assert result.returncode == 0, result.stderr


def test_the_time_index_keeps_its_scale(workspace):
    env = make("Pendulum-v1")
    ppo = build_ppo(env, "ppo", use_time_index_flag=True, warm_up_trajectories_number=1)
    Agent("agent", env, ppo, ppo.env_spec).init()
    mean, variance = ppo.scaler.get_param().values()
    assert (mean[-1], variance[-1]) == (0, 1e6)
    assert 0 < variance[0] < 1


def by_hand(steps, out=None, name="ppo"):
    env = make("Pendulum-v1")
    ppo = build_ppo(env, name, warm_up_trajectories_number=1)
    counters = get_global_status_collect()
    saving = PeriodicalEventSchedule(lambda: counters("TOTAL_AGENT_TRAIN_SAMPLE_COUNT"), 300)
    agent = Agent(
        env=env, env_spec=ppo.env_spec, algo=ppo, name=f"{name}_agent", algo_saving_scheduler=saving
    )
    flow = create_train_test_flow(
        test_every_sample_count=300,
        train_every_sample_count=150,
        start_test_after_sample_count=5,
        start_train_after_sample_count=5,
        train_func_and_args=(agent.train, (), {}),
        test_func_and_args=(agent.test, (), {"sample_count": 2}),
        sample_func_and_args=(
            agent.sample,
            (),
            {"sample_count": 75, "env": env, "store_flag": True},
        ),
    )
    GlobalConfig().set("DEFAULT_EXPERIMENT_END_POINT", {"TOTAL_AGENT_TRAIN_SAMPLE_COUNT": steps})
    env.seed(7)
    return Experiment(env=env, agent=agent, flow=flow, name=f"{name}_run", out=out)


def test_a_run_built_by_hand_counts_logs_and_loads(workspace):
    experiment = by_hand(600)
    by_hand(600, name="bystander")
    experiment.run()
    assert get_global_status_collect()() == {
        "TOTAL_AGENT_TRAIN_SAMPLE_COUNT": 600,
        "TOTAL_AGENT_TEST_SAMPLE_COUNT": 800,
        "TOTAL_AGENT_TRAIN_SAMPLE_FUNC_COUNT": 8,
        "TOTAL_AGENT_UPDATE_COUNT": 4,
        "TOTAL_ENV_STEP_TRAIN_SAMPLE_COUNT": 600,
        "TOTAL_ENV_STEP_TEST_SAMPLE_COUNT": 800,
        "TOTAL_REAL_STEP_COUNT": 800,
    }
    # The warm-up's episode and three more, none of them cut short by a test.
    assert [row["length"] for row in rows_of("log_path/episodes.csv")] == ["200"] * 4
    assert {path.name for path in Path("log_path/model_checkpoints").iterdir()} == {
        "ppo-1",
        "ppo-3",
    }
    assert not GlobalConfig().freeze_flag

    expected = experiment.agent.algo.predict([0, 1, 0], deterministic=True)[0]
    for path in ("log_path", "log_path/model_checkpoints/ppo-3"):
        with baconian.load(path, env="Pendulum-v1", quiet=True) as loaded:
            assert loaded.predict([0, 1, 0]) == expected
            assert loaded.evaluate(1).lengths == [200]
            assert loaded.learn(2200).predict([0, 1, 0]) != expected


@pytest.mark.parametrize("stop_at", [450, 790], ids=["midway", "past the end point, in mid-pass"])
def test_a_run_built_by_hand_resumes_exactly(stop_at, capsys):
    with Workspace(seed=0), pytest.raises(KeyboardInterrupt):
        stopped = by_hand(550, "parts")
        step = stopped.env.step

        def step_and_interrupt(action):
            if stopped.env.total_step_count_fn() == stop_at:
                signal.raise_signal(signal.SIGINT)
            return step(action)

        stopped.agent.test_envs.init()
        stopped.env.step = step_and_interrupt
        stopped.run()
    assert "Experiment(..., out='parts').run(resume=True)" in capsys.readouterr().err

    with Workspace(seed=0):
        whole = by_hand(550, "whole")
        whole.run()
        with Workspace(seed=5):
            resumed = by_hand(550, "parts")
            resumed.run(resume=True)
            assert not differences(whole.agent.algo, resumed.agent.algo)
    assert rows_of("whole/episodes.csv") == rows_of("parts/episodes.csv")


def test_resuming_the_same_experiment_returns_to_its_checkpoint(workspace):
    experiment = by_hand(75)
    experiment.agent.test_envs = VectorEnv("Pendulum-v1", num_envs=2)
    experiment.run()
    experiment.agent.sample(experiment.env, 50)
    experiment.flow.end_point = {"TOTAL_AGENT_TRAIN_SAMPLE_COUNT": 150}
    experiment.run(resume=True)
    with baconian.load("log_path") as loaded:
        assert loaded.step == 200 + 150


def test_a_flow_with_its_own_loop_and_rule_ends_once(workspace):
    class ThreePasses(Flow):
        passes = 0

        def _is_ended(self):
            return self.passes >= 3

        def _launch(self):
            self.passes += 1
            while not self._is_ended():
                self.passes += 1

    flow = ThreePasses({})
    assert flow.launch() and flow.launch()
    assert flow.passes == 3


def test_mistakes_are_found_before_a_folder_is_touched(workspace):
    experiment = by_hand(100)
    experiment.flow.end_point = {"TOTAL_AGENT_UPDATES": 3}
    with pytest.raises(UsageError, match="Did you mean 'TOTAL_AGENT_UPDATE_COUNT'"):
        experiment.run()
    assert not Path("log_path").exists()
    experiment.flow.end_point = None
    Path("log_path-2/checkpoints").mkdir(parents=True)
    with pytest.raises(UsageError, match="which to resume"):
        experiment.run(resume=True)


def test_an_agent_keeps_the_weights_that_were_copied(workspace):
    env = make("Pendulum-v1")
    source, copy = (build_ppo(env, name, warm_up_trajectories_number=0) for name in "ab")
    source.init()
    copy.copy_from(source)
    Agent("agent", env, copy, copy.env_spec).init()
    np.testing.assert_equal(*(workspace.session.run(variables_of(ppo)) for ppo in (source, copy)))


def test_a_config_that_the_open_session_cannot_take_is_refused():
    config = tf.compat.v1.ConfigProto(log_device_placement=True)
    session = create_new_tf_session()
    with pytest.raises(UsageError, match="open already"):
        create_new_tf_session(config=config)
    session.close()
