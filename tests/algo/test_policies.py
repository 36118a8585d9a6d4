import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from scipy import special, stats

from baconian import algo
from baconian.common import error
from baconian.core import EnvSpec
from baconian.tf.variables import assign

pytestmark = pytest.mark.usefixtures("workspace")

STATES = spaces.Box(-1, 1, (1,))
LOPSIDED = spaces.Box(np.float32([0, -3]), np.float32([1, 7]))


def constant_policy(cls, actions, outputs, name="policy", **options):
    """A policy whose network gives `outputs` in every state."""
    config = [{"N_UNITS": len(outputs), "W_GAIN": 0.0}]
    policy = cls(EnvSpec(STATES, actions), name=name, name_scope=name, mlp_config=config, **options)
    policy.init()
    assign(policy.parameters.workspace.session, policy.network.variables[1:], [outputs])
    return policy


def info(policy, name, **arguments):
    others = [arguments["other"]] if "other" in arguments else []
    feeds = {p.state_input: [[0.0]] for p in (policy, *others)}
    return policy.compute_dist_info(name, feed_dict=feeds, **arguments)


def test_gaussian_statistics_agree_with_scipy():
    first = constant_policy(algo.NormalDistributionMLPPolicy, LOPSIDED, [0.5, 1], log_var_speed=3)
    second = constant_policy(algo.NormalDistributionMLPPolicy, LOPSIDED, [1.5, 1], name="second")
    first.set_log_variance(np.log(4))
    normal = stats.multivariate_normal([0.5, 1], 4)
    assert info(first, "log_prob", value=[0.2, 3]) == pytest.approx(normal.logpdf([0.2, 3]))
    assert info(first, "prob", value=[0.2, 3]) == pytest.approx(normal.pdf([0.2, 3]))
    assert info(first, "entropy") == pytest.approx(normal.entropy())
    assert info(first, "kl", other=second) == pytest.approx(0.5 * (8 + 1 - 2 - 2 * np.log(4)))


@pytest.mark.parametrize(
    ("output", "action"), [(-1, [0, -3]), (0, [0.5, 2]), (1, [1, 7]), (9, [1, 7])]
)
def test_scaled_outputs_span_lopsided_bounds(output, action):
    cls = algo.NormalDistributionMLPPolicy
    policy = constant_policy(cls, LOPSIDED, [output] * 2, scale_actions=True)
    assert policy.act(np.zeros((1, 1)), key=None).tolist() == [action]


def test_a_clipped_action_has_the_probability_of_its_tail(workspace):
    policy = constant_policy(algo.NormalDistributionMLPPolicy, LOPSIDED, [0.8, 40])
    actions = np.float32([[1, 7], [0, 7], [0.3, -3]])
    distribution = policy.distribution(tf.zeros([3, 1]))
    likelihood = policy.log_likelihood(distribution, tf.constant(actions))
    gradients = tf.gradients(likelihood, policy.variables)
    first, second = stats.norm(0.8), stats.norm(40)
    expected = [first.logsf(1), first.logcdf(0), first.logpdf(0.3) + second.logcdf(-3)]
    np.testing.assert_allclose(workspace.session.run(likelihood), expected, rtol=1e-5)
    assert all(np.isfinite(gradient).all() for gradient in workspace.session.run(gradients))
    drawn = policy.forward(np.zeros((20_000, 1)))
    assert (drawn[:, 0] == 1).mean() == pytest.approx(first.sf(1), abs=0.015)


def test_choices_of_unequal_number_follow_their_own_logits():
    actions, logits = spaces.MultiDiscrete([2, 3], start=[5, -1]), [0, 1, 2, 0, -1]
    policy = constant_policy(algo.CategoricalMLPPolicy, actions, logits)
    first, second = special.softmax(logits[:2]), special.softmax(logits[2:])
    assert info(policy, "prob", value=[6, 1]) == pytest.approx(first[1] * second[2], rel=1e-5)
    assert info(policy, "entropy") == pytest.approx(stats.entropy(first) + stats.entropy(second))
    drawn = policy.forward(np.zeros((20_000, 1))) - [5, -1]
    np.testing.assert_allclose(np.bincount(drawn[:, 0]) / 20_000, first, atol=0.015)
    np.testing.assert_allclose(np.bincount(drawn[:, 1]) / 20_000, second, atol=0.015)


@pytest.mark.parametrize("key", [None, np.int32([0, 1])], ids=["greedy", "sampled"])
@pytest.mark.parametrize(
    ("cls", "actions"),
    [
        (algo.CategoricalMLPPolicy, spaces.Discrete(2)),
        (algo.BernoulliMLPPolicy, spaces.MultiBinary(2)),
        (algo.NormalDistributionMLPPolicy, LOPSIDED),
    ],
)
def test_a_nan_output_is_an_error_and_no_action(cls, actions, key):
    with pytest.raises(error.NonFiniteError, match="output of policy"):
        constant_policy(cls, actions, [np.nan, 0]).act(np.zeros((1, 1)), key)


def test_a_copy_shares_variables_only_if_asked():
    policy = constant_policy(algo.DeterministicMLPPolicy, LOPSIDED, [5, 5])
    shared = policy.make_copy(name="shared", reuse=True)
    separate = policy.make_copy(name="separate", name_scope="separate", reuse=False)
    with pytest.raises(error.NotInitializedError):
        separate.forward([0])
    separate.init(source_obj=policy)
    policy.init()
    assert (shared.forward([0]).tolist(), separate.forward([0]).tolist()) == ([[0, 0]], [[1, 5]])


def test_a_q_function_takes_the_state_and_a_one_hot_action(workspace):
    q = algo.MLPQValueFunction(EnvSpec(STATES, spaces.Discrete(2)), "q", "q", [{"N_UNITS": 1}])
    assign(workspace.session, q.network.variables, [[[1], [10], [20]], [100]])
    assert q.forward([[0.5], [1]], [1, 0]).tolist() == [[120.5], [111]]
    with pytest.raises(TypeError):
        q.copy_from(algo.MLPVValueFunc(q.env_spec, "v", "v", [{"N_UNITS": 1}]))


def test_wrong_arguments_are_refused_at_construction():
    with pytest.raises(TypeError, match="argument 'env_spec'"):
        algo.MLPVValueFunc("CartPole-v1", "v", "v", [{"N_UNITS": 1}])
    with pytest.raises(error.InappropriateParameterSetting, match="3 units, where 2"):
        constant_policy(algo.NormalDistributionMLPPolicy, LOPSIDED, [0, 0, 0])
    with pytest.raises(error.UnsupportedSpaceError, match=r"Discrete\(2\)"):
        constant_policy(algo.NormalDistributionMLPPolicy, spaces.Discrete(2), [0, 0], name="other")
