"""The runners, loggers, record files and their loaders."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from baconian.common.array_json import encode, read_document
from baconian.common.error import FolderInUseError, LogItemNotExisted
from baconian.common.folder_lock import FolderLock
from baconian.config import GlobalConfig
from baconian.core import Basic, ConsoleLogger, Logger, Recorder
from baconian.envs import make
from baconian.experiment import duplicate_exp_runner, single_exp_runner
from baconian.study import MultipleExpLogDataLoader, SingleExpLogDataLoader
from helpers import path_to_import, run_python, weights_of
from test_scripts import by_hand


def records_of(path):
    return json.loads(Path(path).read_text())


def test_a_seed_decides_every_generator_and_each_run_has_its_folder():
    draws = []

    def task(count):
        env, noise = (
            make("Pendulum-v1"),
            tf.compat.v1.get_default_session().run(tf.random.normal([])),
        )
        own = np.random.rand(), random.random(), noise, *env.reset(), *env.action_space.sample()
        draws.append(own[:count])
        Basic("the same name")
        ConsoleLogger().print("info", "in %s", GlobalConfig().DEFAULT_MODEL_CHECKPOINT_PATH)

    duplicate_exp_runner(3, task, seeds=[0, 0, 1], count=7)
    assert draws[0] == draws[1]
    assert not set(draws[0]) & set(draws[2])
    assert "in log_path/exp_2/model_checkpoints" in Path("log_path/exp_2/console.log").read_text()
    assert GlobalConfig().DEFAULT_MODEL_CHECKPOINT_PATH == "log_path/model_checkpoints"
    assert tf.executing_eagerly()
    with pytest.raises(ValueError, match="1 seeds for 2 runs"):
        duplicate_exp_runner(2, task, seeds=[0])


def test_a_log_path_is_deleted_only_when_asked_and_when_that_is_safe():
    Path("log_path/run").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="del_if_log_path_existed"):
        single_exp_runner(dict)
    with FolderLock("log_path/run").held(), pytest.raises(FolderInUseError, match="is writing"):
        single_exp_runner(dict, del_if_log_path_existed=True)
    single_exp_runner(dict, del_if_log_path_existed=True)
    assert {path.name for path in Path("log_path").iterdir()} == {"console.log", "record"}
    GlobalConfig().set("DEFAULT_LOG_PATH", ".")
    with pytest.raises(FolderInUseError, match="holds your working folder"):
        single_exp_runner(dict, del_if_log_path_existed=True)
    assert Path("log_path").exists()


@pytest.mark.parametrize(
    "error", [None, ZeroDivisionError(), tf.errors.ResourceExhaustedError(*[None] * 3)], ids=type
)
def test_an_experiment_leaves_its_records_however_it_ends(error):
    def task():
        experiment = by_hand(300)

        def fail():
            if error and experiment.TOTAL_AGENT_TRAIN_SAMPLE_COUNT() == 300:
                raise error

        experiment.flow.pass_listeners.append(fail)
        experiment.run()
        assert not Logger().inited_flag

    if isinstance(error, ZeroDivisionError):
        with pytest.raises(ZeroDivisionError):
            single_exp_runner(task, seed=0)
    else:
        single_exp_runner(task, seed=0)
    assert records_of("log_path/run.json")["status"] == ("failed" if error else "finished")
    assert not GlobalConfig().freeze_flag
    trained = records_of("log_path/record/ppo_agent/TRAIN.json")
    first = trained["sum_reward"][0]
    assert first.pop("value")["shape"] == []
    assert first == {"predict_counter": 75, "sample_counter": 0, "status": "TRAIN"}
    assert len(trained["action"]) == 300
    assert trained["action"][0]["value"].items() >= {"shape": [1, 1], "Corder": True}.items()
    assert records_of("log_path/record/ppo_agent/CREATED.json") == {key: [] for key in trained}
    loader = SingleExpLogDataLoader("log_path")
    assert loader.final_status["ppo_agent"]["TRAIN"]["update_counter"] == 2
    assert (
        loader.final_status[next(n for n in loader.final_status if "Pendulum" in n)]["TRAIN"][
            "step"
        ]
        == 300
    )
    assert loader.global_config["DEFAULT_LOG_PATH"] == "log_path"


def test_a_task_may_build_its_experiment_again_under_the_same_names():
    def task():
        first = by_hand(150)
        first.run()
        trained = weights_of(first.agent.algo.policy)
        second = by_hand(300)
        second.run()
        assert second.TOTAL_AGENT_TRAIN_SAMPLE_COUNT() == 300
        np.testing.assert_equal(weights_of(first.agent.algo.policy), trained)

    single_exp_runner(task, seed=0)


def write_records(folder, values, name="agent", is_split=True):
    Logger().init(folder)
    recorder, owner = Recorder(is_split), type("Owner", (), {"name": name})
    for count, value in enumerate(values):
        recorder.append_to_obj_log(owner, "x", {"status": "TRAIN", "count": count}, np.array(value))
        if count == 1:
            recorder.flush()
    Logger().close()


def test_the_loaders_average_blocks_and_runs():
    write_records("all/exp_0", range(3000))
    write_records("all/exp_1", [2, 3, 4, 5, 6])
    write_records("other", [7], name="../model", is_split=False)
    one = SingleExpLogDataLoader("all/exp_0")
    assert one.curve("agent/TRAIN", "x", "count")[1].tolist() == list(range(3000))
    assert SingleExpLogDataLoader("other").curve(".._model", "x", "count")[1] == [7]
    figure = one.plot_res("agent/TRAIN", "x", "count", "out", average_over=2000, save_flag=True)
    assert figure.axes[0].lines[0].get_ydata().tolist() == [999.5, 2499.5]
    assert Path("out/x_VERSUS_count.png").read_bytes().startswith(b"\x89PNG")
    (axes,) = MultipleExpLogDataLoader("all").plot_res("x", "count", None, "agent/TRAIN").axes
    assert axes.lines[0].get_ydata().tolist() == [1, 2, 3, 4, 5]
    assert axes.collections[0].get_paths()[0].get_extents().intervaly.tolist() == [0, 6]
    with pytest.raises(LogItemNotExisted, match="Did you mean 'count'"):
        one.curve("agent/TRAIN", "x", "counts")
    with pytest.raises(FileNotFoundError, match=r"final_status\.json"):
        SingleExpLogDataLoader("all")


def test_arrays_are_written_as_json_tricks_writes_them_and_the_rest_as_text():
    text = encode({"a": np.float32([[1, 2]]), "n": np.int8(3), "odd": {(1, 2): 3}, "f": print})
    array = {"__ndarray__": [[1, 2]], "dtype": "float32", "shape": [1, 2], "Corder": True}
    assert json.loads(text) == {"a": array, "n": 3, "odd": "{(1, 2): 3}", "f": str(print)}
    Path("record.json").write_text(text)
    read = read_document(Path("record.json"))["a"]
    assert (read.dtype, read.tolist()) == (np.float32, [[1, 2]])


def test_many_records_of_training_push_out_none_of_testing():
    recorder = Recorder(default_obj=(owner := type("Owner", (), {"name": "owner"})))
    for value, status in enumerate(["TRAIN", "TEST", *["TRAIN"] * 1500, "TEST"]):
        recorder.append_to_obj_log(owner, "x", {"status": status}, value)
    assert [entry["value"] for entry in recorder.get_log("x")] == [1, *range(502, 1503)]


def test_the_console_logger_needs_no_set_up_and_heeds_its_level(capsys):
    ConsoleLogger().print("debug", "100% before")
    ConsoleLogger().init(to_file_flag=False, level="WARNING")
    ConsoleLogger().print("info", "hidden")
    with pytest.raises(ValueError, match="shout"):
        ConsoleLogger().print("shout", "what")
    ConsoleLogger().reset()
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("DEBUG:") and line.endswith("100% before")


@pytest.mark.parametrize("prelude", ["", "tf.disable_v2_behavior()"])
def test_a_script_with_tensorflow_1_shares_the_default_graph(prelude):
    script = f"""
import tensorflow.compat.v1 as tf
{prelude}
from test_scripts import build_ppo, by_hand, make, play
from baconian.core import Logger
env = make("Pendulum-v1")
ppo = build_ppo(make("Pendulum-v1"), "ppo")
with tf.Session() as sess:
    doubled = 2 * ppo.policy.logvar_output
    ppo.init()
    assert sess.run(doubled).round(3) == -2
    ppo.train(play(env, ppo))
tf.reset_default_graph()
for folder in "ab":
    Logger().init(folder)
    by_hand(75).run()
"""
    result = run_python("-c", script, PYTHONPATH=path_to_import(__file__))
    assert result.returncode == 0, result.stderr
