import json
from pathlib import Path

import pytest
import tensorflow as tf

import baconian
from baconian.common import Role
from baconian.study.suite import load_suite
from baconian.testing.contract import differences
from baconian.tf import threads
from helpers import QUICK_REPLAY


def allow(monkeypatch, cores):
    monkeypatch.setattr(threads, "core_allowance", lambda: cores)


@pytest.mark.parametrize(
    ("work", "cores", "expected"),
    [
        (lambda: tf.zeros([64, 64]) @ tf.zeros([64, 64]), 16, 1),
        (lambda: tf.zeros([256, 256]) @ tf.zeros([256, 256]), 16, 4),
        (lambda: tf.zeros([256, 256]) @ tf.zeros([256, 256]), 2, 2),
        (lambda: tf.matmul(*[tf.zeros([3 * 2**14, 16])] * 2, transpose_a=True), 16, 3),
        (lambda: tf.nn.conv2d(tf.zeros([32, 32, 32, 8]), tf.zeros([2, 2, 8, 8]), 1, "SAME"), 16, 2),
    ],
)
def test_threads_follow_the_largest_product_and_the_cores(work, cores, expected, monkeypatch):
    allow(monkeypatch, cores)
    with tf.Graph().as_default() as graph:
        tf.function(work, autograph=False)()
    assert threads.threads_for(graph) == expected


def test_a_run_records_its_choice_and_keeps_it_on_another_machine(monkeypatch):
    config = QUICK_REPLAY | {"hidden_sizes": [512, 512], "batch_size": 32, "eval_episodes": 0}
    config |= {"final_lr_fraction": 1, "epsilon_decay_fraction": 0, "train_iter": 1}
    options = {"config": config, "quiet": True}
    allow(monkeypatch, 2)
    with baconian.train("dqn", "CartPole-v1", 48, **options) as unbroken:
        baconian.train("dqn", "CartPole-v1", 40, out="run", **options).close()
        assert json.loads(Path("run/config.json").read_text())["config"]["threads"] == 2
        allow(monkeypatch, 1)
        with baconian.resume("run", 48, quiet=True) as resumed:
            assert resumed.algo.workspace.threads == 2
            assert not differences(unbroken.algo, resumed.algo, [Role.MODEL])


def test_the_runs_of_a_suite_have_one_thread_each():
    assert {entry.spec.config["threads"] for entry in load_suite("smoke").entries} == {1}
