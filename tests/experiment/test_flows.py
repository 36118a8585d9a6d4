"""Stopping and resuming the flows that scripts write."""

import signal
from pathlib import Path

import pytest

from baconian.algo import DDPG, Dyna
from baconian.algo.dynamics import (
    FixedEpisodeLengthTerminalFunc,
    LinearRegressionDynamicsModel,
    PendulumRewardFunc,
)
from baconian.common import Role
from baconian.common.files import as_json
from baconian.common.state import take_snapshot
from baconian.envs import make
from baconian.experiment import Agent, Callback, Experiment, Flow
from baconian.tf import Workspace
from helpers import new_algo, rows_of
from model_helpers import dyna_flow_of

END = {"TOTAL_AGENT_TRAIN_SAMPLE_COUNT": 300}


def ddpg_agent(**settings):
    env = make("Pendulum-v1")
    return Agent("agent", env, new_algo(DDPG, env.env_spec, **settings), env.env_spec)


def two_rounds(agent):
    for count in (30, 45):
        agent.sample(agent.env, count, store_flag=True)
        agent.train()


def own_pass():
    agent = ddpg_agent()
    return agent, type("Own", (Flow,), {"_pass": lambda _: two_rounds(agent)})({}, end_point=END)


def own_loop():
    class Own(Flow):
        def _launch(self):
            while not self._is_ended():
                two_rounds(agent)

    agent = ddpg_agent()
    return agent, Own({}, end_point=END)


def dyna_flow():
    env = make("Pendulum-v1")
    spec, settings = env.env_spec, {"model_free_algo_train_iter": 2}
    algo = Dyna(spec, LinearRegressionDynamicsModel(spec), new_algo(DDPG, spec), settings)
    ends = FixedEpisodeLengthTerminalFunc(25, algo.dynamics_env.total_step_count_fn)
    algo.set_terminal_reward_function_for_dynamics_env(ends, PendulumRewardFunc())
    agent = Agent("agent", env, algo, spec)
    learning = (agent.train, (), {"state": "state_agent_training"})
    fitting = (agent.train, (), {"state": "state_dynamics_training"})
    sampling = (agent.sample, (env, 75), {"store_flag": True})
    imagining = (agent.sample, (algo.dynamics_env, 10), {})
    steps = (learning, learning, fitting, None, None, sampling, imagining)
    return agent, dyna_flow_of(*steps, end_point=END)


class Interrupting(Callback):
    def on_episode(self, run, total_reward, length):
        signal.raise_signal(signal.SIGINT)


def weights_after(build, out, resume=False, callbacks=()):
    with Workspace(seed=0, device="cpu"):
        agent, flow = build()
        Experiment("it", agent, agent.env, flow, out=out, quiet=True, callbacks=callbacks).run(
            resume
        )
        snapshot = take_snapshot(agent.algo.declare_state(), [Role.MODEL])
        return agent.step_count, as_json(snapshot)


@pytest.mark.parametrize(("build", "saved"), [(own_pass, 225), (own_loop, 225), (dyna_flow, 200)])
def test_a_scripts_flow_resumes_exactly(build, saved, capsys):
    with pytest.raises(KeyboardInterrupt):
        weights_after(build, "parts", callbacks=Interrupting())
    assert f"Saved step {saved}." in capsys.readouterr().err
    assert weights_after(build, "parts", resume=True) == weights_after(build, "whole")
    assert rows_of("parts/episodes.csv") == rows_of("whole/episodes.csv")


def test_a_flow_with_its_own_rule_is_saved_on_the_way_and_stops_without_sampling(workspace):
    class Offline(Flow):
        passes = 0

        def _pass(self):
            self.passes += 1
            if self.passes == 1:
                agent.sample(agent.env, 2100, store_flag=True)
            if self.passes == 3:
                assert [row["step"] for row in rows_of("run/progress.csv")] == ["2100"]
                signal.raise_signal(signal.SIGINT)

        def _is_ended(self):
            return self.passes == 100

    agent, flow = ddpg_agent(replay_size=2100), Offline({})
    with pytest.raises(KeyboardInterrupt):
        Experiment("it", agent, agent.env, flow, out="run", quiet=True).run()
    assert flow.passes == 3
    assert Path("run/checkpoints/step-000002100").is_dir()
