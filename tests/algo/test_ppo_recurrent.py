"""PPO with memory."""

import functools

import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.algo import RecurrentPPO
from baconian.common import error
from baconian.testing import RecallCue

SMALL = {"hidden_sizes": [16], "recurrent_size": 8, "eval_every": 0, "eval_episodes": 1}


class Watched(RecurrentPPO):
    """Reports how far the actions lie from the means that the update finds."""

    def improve_policy(self, paths, advantages, key):
        likeliest = self.distribution_at(paths.states).mode()
        is_real = tf.cast(paths.weights() > 0, tf.float32)[:, None]
        gap = tf.reduce_max(is_real * tf.abs(likeliest - paths.actions))
        return {**super().improve_policy(paths, advantages, key), "gap": gap}


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_an_update_recalls_what_the_actor_remembered_across_rollouts_and_episodes(cell):
    """With hardly any noise, each action is the mean that the update must find again."""
    config = {**SMALL, "xla": False, "recurrent_cell": cell, "num_envs": 3, "rollout_steps": 21}
    config |= {"sequence_length": 4, "batch_size": 8, "log_var_init": -30, "policy_train_iter": 0}
    env = functools.partial(RecallCue, delay=4)
    with baconian.train(f"{__name__}:Watched", env, 84, config=config, quiet=True) as agent:
        gaps = [entry["value"] for entry in agent.algo.recorder.get_log("gap")]
        agent.reset()
        recalled = [agent.predict(seen) for seen in ([1, 0], [0, 0])][1]
        agent.reset()
        assert abs(recalled - agent.predict([0, 0])) > 1e-4  # Memory matters far more than a gap.
    assert len(gaps) == 4
    assert max(gaps) < 1e-5


def test_it_learns_to_recall_a_cue_and_its_values_follow_the_episode():
    config = {**SMALL, "num_envs": 8, "rollout_steps": 256, "sequence_length": 8, "gamma": 0.9}
    config |= {"policy_lr": 0.005, "value_func_lr": 0.005, "policy_train_iter": 4}
    env = functools.partial(RecallCue, delay=3)
    with baconian.train("ppo-recurrent", env, 8000, config=config, quiet=True) as agent:
        assert agent.evaluate(20).mean_return > 0.9  # Without memory, 0.5 is the best.
        values = agent.value([[1, 0], [0, 0], [0, 0], [0, 1]])
    np.testing.assert_allclose(values, 0.9 ** np.arange(3, -1, -1), atol=0.15)


def test_a_minibatch_must_hold_whole_sequences():
    with pytest.raises(error.UsageError, match="batch_size must be a multiple of sequence_length"):
        baconian.train("ppo-recurrent", "CartPole-v1", config={"batch_size": 24})
