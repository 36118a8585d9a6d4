"""Quantile and categorical critics, and QR-DQN and XQC on them, against values worked by hand."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy.special import log_softmax, softmax

from baconian.algo import QRDQN, XQC, DiscreteMLPQValueFunction, MLPQValueFunction, heads
from baconian.common import error
from baconian.core import EnvSpec
from baconian.tf import make_mlp_config
from baconian.tf.calls import on_arrays
from baconian.tf.variables import assign
from helpers import change, new_algo, scramble, steps_of, weights_of

ATOMS = np.array([-2.0, 0.0, 2.0])
CHOICE = EnvSpec(spaces.Box(-9, 9, (1,)), spaces.Discrete(2, start=-1))
LEVER = EnvSpec(spaces.Box(-9, 9, (2,)), spaces.Box(1, 5, (1,)))


def test_the_quantile_loss_weighs_each_error_by_its_side():
    # The levels are 1/4 and 3/4. The errors are 0.5 and 3 for the first, -1.5 and 1 for the second.
    expected = (0.25 * 0.125 + 0.25 * 2.5 + 0.25 * 1.0 + 0.75 * 0.5) / 4
    assert on_arrays(heads.quantile_huber, [[0, 2]], [[0.5, 3]]) == pytest.approx([expected])


@pytest.mark.parametrize(
    ("loss", "slopes"),
    [(heads.quantile_huber, [-1 / 16, -3 / 16]), (heads.cross_entropy, [0.25, -0.25])],
)
def test_gradients_reach_the_critic_and_not_its_targets(loss, slopes):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        outputs, targets = tf.zeros([1, 2]), tf.constant([[0.25, 0.75]])
        by_outputs, by_targets = tf.gradients(loss(outputs, targets), [outputs, targets])
        assert session.run(by_outputs)[0] == pytest.approx(slopes)
    assert by_targets is None


def test_truncation_drops_the_highest_of_the_pool_and_not_of_each_critic():
    kept = on_arrays(lambda *each: heads.truncated(each, 1), [[3, 1, 2]], [[9, 0, 8]])
    assert kept.tolist() == [[0, 1, 2, 3]]


def test_a_projection_shares_between_neighbours_and_loses_nothing_on_or_beyond_an_atom():
    returns, chances = [[-1.5, 1], [0, 2], [-7, 1e30]], [[0.4, 0.6]] * 3
    projected = on_arrays(lambda *x: heads.projected(*x, ATOMS), returns, chances)
    np.testing.assert_allclose(projected, [[0.3, 0.4, 0.3], [0, 0.4, 0.6], [0.4, 0, 0.6]])
    assert np.isnan(on_arrays(lambda *x: heads.projected(*x, ATOMS), [[np.nan]], [[1]])).any()


def test_each_row_takes_the_whole_distribution_of_the_lowest_mean():
    sure, wide, low = [0, 1, 0], [0.4, 0, 0.6], [0.6, 0, 0.4]  # The means are 0, 0.4 and -0.4.
    critics = ([sure, wide, wide], [wide, low, sure], [wide, sure, low])
    lowest = on_arrays(lambda *each: heads.of_lowest_mean(each, ATOMS), *critics)
    assert lowest.tolist() == [sure, low, low]


def test_a_categorical_critic_gives_its_mean_and_keeps_to_its_atoms(workspace):
    layers = make_mlp_config([], 3)
    critic = MLPQValueFunction(LEVER, "a", "a", layers, atoms=[-2, 0, 2])
    assign(workspace.session, critic.network.variables, [np.zeros((3, 3)), np.log([1, 2, 5])])
    assert critic.forward([0, 0], [3])[0] == pytest.approx([(-2 + 10) / 8])
    with pytest.raises(error.UsageError, match="atoms"):
        critic.make_copy(name="b", atoms=[-1, 0, 1]).copy_from(critic)
    with pytest.raises(error.UsageError, match="equal steps"):
        critic.make_copy(name="c", atoms=[0, 1, 3])


def test_duelling_centres_the_advantages_of_each_quantile(workspace):
    q = DiscreteMLPQValueFunction(CHOICE, "q", "q", make_mlp_config([], 6), True, quantiles=2)
    assign(workspace.session, q.network.variables, [[[10, 20, 1, 2, 3, 8]], np.zeros(6)])
    quantiles = workspace.session.run(q.action_quantiles(tf.ones([1, 1])))
    assert quantiles.tolist() == [[[9, 17], [11, 23]]]
    assert q.forward([1.0]).tolist() == [[13, 17]]


@pytest.mark.parametrize(("double", "loss"), [(True, 1), (False, 2)])
def test_qrdqn_backs_up_the_quantiles_of_one_action(double, loss, workspace):
    plain = {"hidden_sizes": [], "duelling": False, "n_step": 1, "learning_rate": 0}
    qrdqn = new_algo(QRDQN, CHOICE, quantiles=2, gamma=0.5, double=double, **plain)
    online, target = qrdqn.q_value_func, qrdqn.target_q_value_func
    for network, slopes in ((online, [2, 4, 0, 5]), (target, [0, 4, 6, 0])):
        assign(workspace.session, network.network.variables, [[slopes], np.zeros(4)])
    # By its mean the online network picks the first action, whose targets are 1 and 5, and the
    # target network the second, with 7 and 1. The quantiles 2 and 4 are at the levels 1/4 and 3/4:
    # (3/4 * 0.5 + 1/4 * 2.5 + 1/4 * 2.5 + 3/4 * 0.5) / 2 is 1, and
    # (1/4 * 4.5 + 3/4 * 0.5 + 3/4 * 2.5 + 1/4 * 2.5) / 2 is 2.
    results = qrdqn.train(steps_of(CHOICE, ([1.0], -1, [2.0], False, 1.0)))
    assert results["average_loss"] == pytest.approx(loss)
    assert qrdqn.q_values([1.0]).tolist() == [[3, 2.5]]


def lever_steps():
    """As many as are padded to, with next states that lie elsewhere than the states."""
    rng = np.random.default_rng(0)
    steps = (
        (rng.normal(size=2), rng.uniform(1, 5, 1), rng.normal(2, 3, 2), i % 4 == 0, rng.normal())
        for i in range(64)
    )
    return steps_of(LEVER, *steps)


def test_xqc_updates_as_published(workspace):
    """One test, so that its checks share an agent: building it takes most of the time."""
    form = {"critic_hidden_sizes": [6], "atoms": 3, "value_limit": 2, "reward_scaling": "none"}
    xqc = new_algo(XQC, LEVER, gamma=0.9, actor_lr=0.1, critic_lr=0.1, **form)
    assert (xqc.actor.network.widths, xqc.critic.network.widths) == ([2, 8, 2], [3, 6, 3])
    assert xqc.fed_settings()["target_entropy"] == -0.5
    check_unit_weights_and_the_actors_delay(xqc, workspace.session.run)
    check_the_loss_of_the_joint_batch(change(xqc, temperature=0), workspace)


def check_the_loss_of_the_joint_batch(xqc, workspace):
    steps, run = lever_steps().take(slice(40)), workspace.session.run  # Padding must not count.
    scramble(*xqc.critics, *xqc.target_critics)
    # The actor is sure of the upper bound, which a critic sees as 1.
    assign(workspace.session, xqc.actor.network.variables[-2:], [np.zeros((8, 2)), [99, 0]])
    rows = np.block(
        [[steps.state_set, (steps.action_set - 3) / 2], [steps.new_state_set, np.ones((40, 1))]]
    )

    def logits(critic):
        first, gain, shift, last, bias = run(critic.network.variables)
        inner = rows @ first
        hidden = (inner - inner.mean(0)) / np.sqrt(inner.var(0) + 1e-5) * gain + shift
        return np.maximum(hidden, 0) @ last + bias

    one, other = (softmax(logits(critic)[40:], axis=1) for critic in xqc.target_critics)
    lower = np.where((one @ ATOMS < other @ ATOMS)[:, None], one, other)
    returns = steps.reward_set[:, None] + 0.9 * ~steps.done_set[:, None] * ATOMS
    wanted = np.stack([(lower * np.interp(returns, ATOMS, x)).sum(1) for x in np.eye(3)], axis=1)
    loss = -sum((wanted * log_softmax(logits(x)[:40], axis=1)).sum(1).mean() for x in xqc.critics)
    results = xqc.train(steps)
    assert results["average_critic_loss"] == pytest.approx(loss, rel=1e-4)
    assert results["share_at_limit"] == pytest.approx(1 - wanted[:, 1].mean(), rel=1e-4)


def check_unit_weights_and_the_actors_delay(xqc, run):
    kernels = [x for each in (xqc.actor, *xqc.critics) for x in each.variables if x.shape.rank == 2]
    first = weights_of(xqc.actor)
    for is_due in (False, False, True):
        assert ("entropy" in xqc.train(lever_steps())) == is_due
        assert (weights_of(xqc.actor) != first).any() == is_due
        assert (run(xqc.temperature.log_gain) != 0) == is_due
        lengths = np.concatenate([np.linalg.norm(kernel, axis=0) for kernel in run(kernels)])
        np.testing.assert_allclose(lengths, 1, rtol=1e-5)
