"""What a release stored opens in every later one. Never write `stored_runs/` again.

The runs of format 2 were written with pieces of 256 bytes, so that small stores have several.
"""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

import baconian
from baconian.algo import PPO, MLPVValueFunc, NormalDistributionMLPPolicy
from baconian.algo.learners.planning_algo import PlanningAlgo
from baconian.common import load_episodes
from baconian.config import algorithm_names
from baconian.config.spec import resolve_spec
from baconian.core.onlookers import Asker
from baconian.envs import make
from baconian.experiment import Agent, Experiment, create_train_test_flow
from baconian.study import SingleExpLogDataLoader
from baconian.tf import make_mlp_config
from helpers import TESTS, rows_of

STORED = TESTS / "stored_runs"
OF_SCRIPTS = sorted(STORED.glob("*-script-*/"))
OF_SPECS = sorted(set(STORED.glob("*/")) - set(OF_SCRIPTS))


def expected_of(run):
    return json.loads((run / "expected.json").read_text())


def check_that_it_is_as_stored(agent, expected):
    assert agent.step == expected["step"]
    actions = agent.predict(expected["observations"])
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)
    assert expected.get("settings", {}).items() <= agent.algo.config.config_dict.items()
    if "replay_rows" in expected:
        assert agent.algo.replay_buffer.nb_entries == expected["replay_rows"]
    if "reward_sum" in expected:
        algo = agent.algo
        is_replay = "replay_rows" in expected
        rewards = (
            algo.replay_buffer.newest(expected["replay_rows"]).rewards
            if is_replay
            else algo.memory.steps.reward_set
        )
        assert rewards.sum() == pytest.approx(expected["reward_sum"])
    if "q_values" in expected:
        values = agent.algo.q_values(expected["observations"])
        np.testing.assert_allclose(values, expected["q_values"], atol=1e-5)


def check_that_the_last_plan_is_its_memory(algo, run):
    with np.load(max(run.glob("checkpoints/step-*/arrays.npz"))) as arrays:
        path, goes_on = (arrays[f"model/training_plans/last/{x}"] for x in ("paths", "is_running"))
    (row,) = algo.acting.carried.parts[Asker.TRAINING].rows
    np.testing.assert_array_equal(row, np.append(path, 1) * goes_on)


def test_each_algorithm_has_a_stored_run_whose_config_still_describes_it():
    configs = [run / "config.json" for run in OF_SPECS]
    for file in configs:
        stored = json.loads(file.read_text())
        config = resolve_spec(file).config
        assert stored["config"].items() <= config.items()
        if file.parent.name.startswith("format-1"):
            assert not (config.get("noise_colour") or config.get("early_noise"))
    names = {resolve_spec(file).algorithm for file in configs}
    assert names == {name for name in algorithm_names() if not name.endswith("-large")}


@pytest.mark.filterwarnings("ignore:Too few steps")
@pytest.mark.parametrize(
    "run", [run for run in OF_SPECS if run.name != "format-1-stopped"], ids=lambda run: run.name
)
def test_the_run_of_a_spec_resumes(run):
    expected = expected_of(run)
    with baconian.resume(shutil.copytree(run, "run"), quiet=True) as stored:
        check_that_it_is_as_stored(stored, expected)
        if isinstance(stored.algo, PlanningAlgo) and run.name.startswith("format-1"):
            check_that_the_last_plan_is_its_memory(stored.algo, run)
        assert stored.learn(18).step == expected["step"] + 18


def test_a_run_that_was_stopped_in_mid_episode_finishes_that_episode():
    run = shutil.copytree(STORED / "format-1-stopped", "run")
    with baconian.load(run) as stored:
        check_that_it_is_as_stored(stored, expected_of(STORED / "format-1-stopped"))
    baconian.resume(run, quiet=True).close()
    # The two environments take the odd and the even steps, and each step is in one episode.
    last_ends = {1: -1, 0: 0}
    for row in rows_of("run/episodes.csv"):
        step = int(row["step"])
        assert step - last_ends[step % 2] == 2 * int(row["length"])
        last_ends[step % 2] = step
    assert min(last_ends.values()) > stored.step


@pytest.mark.filterwarnings("ignore:Too few steps")
@pytest.mark.parametrize("run", OF_SCRIPTS, ids=lambda run: run.name)
def test_the_run_of_a_script_loads_with_its_settings_and_learns_on(run):
    expected = expected_of(run)
    with baconian.load(run, quiet=True) as stored:
        check_that_it_is_as_stored(stored, expected)
        if run.name.endswith("dqn"):
            stored.algo.parameters.set("learning_rate", 0.005)  # in place of the script's schedule
        assert stored.learn(16).step == expected["step"] + 16


def test_a_scripts_own_checkpoint_and_records_open():
    run = STORED / "format-1-script-dqn"
    with baconian.load(run / "model_checkpoints/dqn-1") as stored:
        settings = {**expected_of(run)["settings"], "learning_rate": ANY}  # It was scheduled.
        assert stored.algo.config.config_dict == settings | {
            "hindsight_share": None,
            "reward_scaling": "none",
            "noise_colour": 0,
            "data": None,
            "data_columns": {},
            "workers": 1,
        }
    figure = SingleExpLogDataLoader(run).plot_res(
        "dqn/TRAIN", "average_loss", "train_counter", "plots", save_flag=True
    )
    assert len(figure.axes[0].lines[0].get_xdata()) == 2


def test_a_recording_opens():
    episodes = load_episodes(STORED / "format-1-recording.npz", make("Pendulum-v1").env_spec)
    assert episodes.get_sum_of("reward_set") == pytest.approx(-969.07707)


def test_a_scripts_run_is_saved_again_in_todays_format_with_the_same_settings():
    run = STORED / "format-1-script-ddpg"
    with baconian.load(run) as stored:
        stored.save("again")
    with baconian.load("again") as again:
        check_that_it_is_as_stored(again, expected_of(run))


def test_a_script_with_todays_names_resumes_its_run(workspace):
    run = shutil.copytree(STORED / "format-1-script-ppo", "run")
    expected, env = expected_of(STORED / "format-1-script-ppo"), make("Pendulum-v1")
    spec, layers = env.env_spec, make_mlp_config([4], 1)
    policy = NormalDistributionMLPPolicy(spec, "policy", "policy", layers)
    ppo = PPO(spec, policy, expected["settings"], MLPVValueFunc(spec, "v", "v", layers))
    agent = Agent("agent", env, ppo, spec)
    sampling = (agent.sample, (env, 10), {"store_flag": True})
    end_point = {"TOTAL_AGENT_TRAIN_SAMPLE_COUNT": 70}
    flow = create_train_test_flow(
        30, 20, 0, 0, (agent.train, (), {}), None, sampling, end_point=end_point
    )
    Experiment("script", agent, env, flow, out=run, quiet=True).run(resume=True)
    assert agent.step_count == expected["step"] + 20
    assert agent.get_count("update_counter", "TRAIN") == 3


def test_a_stored_config_may_have_old_names_for_its_learners_settings():
    spec = {"algorithm": "dyna", "config": {"learner_config": {"train_iteration": 3}}}
    Path("spec.json").write_text(json.dumps(spec | {"format_version": 1}))
    assert resolve_spec("spec.json").config["learner_config"]["train_iter"] == 3
