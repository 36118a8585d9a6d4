"""PPO's update on given data, against values worked out by hand or in NumPy."""

import os
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from baconian.algo import PPO
from baconian.common import LinearScheduler, TrajectoryData, TransitionData, error
from baconian.config import DictConfig
from baconian.config.template import load_template
from baconian.core import EnvSpec
from baconian.testing.contract import differences
from baconian.tf import Workspace
from baconian.tf.variables import assign
from helpers import QUICK, path_to_import, rewinder, run_python

SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-50, 50, (1,)))
SMALL = {key: value for key, value in QUICK.items() if key in load_template("ppo").settings}


def new_ppo(spec=SPEC, **settings):
    with Workspace(seed=0, device="cpu").active():
        ppo = PPO.from_config(spec, DictConfig.from_template("ppo", **{**SMALL, **settings}))
        ppo.init()
    return ppo


@pytest.fixture(scope="module")
def rewinders():
    return rewinder(new_ppo()), rewinder(new_ppo())


@pytest.fixture
def twins(rewinders):
    """Two equal PPOs, as new."""
    return [rewound() for rewound in rewinders]


@pytest.fixture
def ppo(twins):
    return twins[0]


def random_steps(count=65, seed=0, scale=1.0):
    rng, data = np.random.default_rng(seed), TransitionData(SPEC)
    for t in range(count):
        state, new_state = scale * rng.normal(size=(2, 2))
        action = np.clip(30 * rng.normal(size=1), -50, 50)
        data.append(state, action, new_state, t % 9 == 8, rng.normal(), t == 17)
    return data


def weights_of(*networks):
    session = networks[0].parameters.workspace.session
    return np.concatenate([w.ravel() for net in networks for w in session.run(net.variables)])


def adam_path(gradient_at, start, rate, steps):
    position, first, second = start, 0, 0
    for t in range(1, steps + 1):
        gradient = gradient_at(position)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        position = position - rate * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 0.1)
    return position


def numerical_gradient(loss):
    return lambda p: np.array([(loss(p + h) - loss(p - h)) / 2e-6 for h in 1e-6 * np.eye(len(p))])


@pytest.mark.parametrize("xla", [True, False])
@pytest.mark.parametrize("clipping", [(0.02, 0.05), None], ids=["clipped", "penalised"])
def test_an_update_of_linear_networks_equals_one_in_numpy(clipping, xla):
    ppo = new_ppo(
        **{"hidden_sizes": [], "batch_size": None, "log_var_speed": 1, "xla": xla},
        **{"scale_observations": False, "reward_scaling": "none", "max_grad_norm": None},
        **{"clipping_range": clipping, "kl_target": 0.001, "beta": 0.3, "eta": 40},
        **{"gamma": 0.9, "lam": 0.8, "entropy_coef": 0.05, "adam_epsilon": 0.1},
        **{"policy_lr": 0.01, "lr_multiplier": 2, "value_func_lr": 0.1},
    )
    data = random_steps()
    states, actions = data.state_set.astype(float), data.action_set[:, 0]
    inside = np.abs(actions) < 50
    assert {-50, 50} < set(actions)
    log_var, bias, *kernel = policy_start = weights_of(ppo.policy).astype(float)
    value_start = weights_of(ppo.value_func).astype(float)

    def values(p, rows=states):
        return rows @ p[1:] + p[0]

    following = 0.9 * ~data.terminated_set * values(value_start, data.new_state_set)
    advantages = data.reward_set + following - values(value_start)
    for t in reversed(range(len(data) - 1)):
        advantages[t] += 0.72 * advantages[t + 1] * (not data.done_set[t])
    targets = advantages + values(value_start)
    advantages = (advantages - advantages.mean()) / advantages.std()

    def gaussian(p):
        return stats.norm(50 * (states @ p[2:] + p[1]), 50 * np.exp(p[0] / 2))

    def likelihood(normal):
        tails = np.where(actions > 0, normal.sf(50), normal.cdf(-50))
        return np.where(inside, normal.pdf(actions), tails)

    old = gaussian([log_var, bias, *kernel])

    def kl(p):
        new = gaussian(p)
        spread = (old.var() + (old.mean() - new.mean()) ** 2) / new.var()
        return np.mean(np.log(new.std() / old.std()) + spread / 2 - 0.5)

    def policy_loss(p):
        ratios = likelihood(gaussian(p)) / likelihood(old)
        bonus = 0.05 * gaussian(p).entropy().mean()
        if clipping:
            return (
                -np.minimum(ratios * advantages, ratios.clip(0.98, 1.05) * advantages).mean()
                - bonus
            )
        penalty = 0.3 * kl(p) + 40 * max(0, kl(p) - 0.002) ** 2
        return -(ratios * advantages).mean() + penalty - bonus

    def value_loss(p):
        return np.mean((values(p) - targets) ** 2)

    paths = [adam_path(numerical_gradient(policy_loss), policy_start, 0.02, n) for n in range(1, 7)]
    epochs = 6 if clipping else 1 + [kl(p) > 0.004 for p in paths].index(True)
    assert clipping or 2 < epochs < 6
    fitted = adam_path(numerical_gradient(value_loss), value_start, 0.1, 6)

    results = ppo.train(data, train_iter=6)
    np.testing.assert_allclose(weights_of(ppo.policy), paths[epochs - 1], atol=2e-5)
    np.testing.assert_allclose(weights_of(ppo.value_func), fitted, atol=2e-5)
    assert results["policy_total_train_epoch"] == epochs
    assert results["policy_average_kl"] == pytest.approx(kl(paths[epochs - 1]), rel=1e-2)
    explained = 1 - np.var(targets - values(fitted)) / np.var(targets)
    assert results["value_func_policy_exp_var"] == pytest.approx(explained, abs=1e-4)


@pytest.mark.parametrize(
    ("kl", "before", "after"),
    [
        (0.021, (1, 1), (1.5, 1)),
        (0.021, (30, 1), (35, 1 / 1.5)),
        (0.021, (35, 0.1), (35, 0.1)),
        (0.01, (35, 1), (35, 1)),
        (0.004, (1.5, 1), (1, 1)),
        (0.004, (0.04, 2), (1 / 35, 3)),
        (0.004, (0.04, 10), (1 / 35, 10)),
    ],
)
def test_beta_and_the_rate_adapt_to_the_kl(kl, before, after):
    ppo = PPO.__new__(PPO)
    ppo.config = DictConfig.from_template("ppo-kl", beta=before[0], lr_multiplier=before[1])
    ppo.setting = ppo.config
    ppo.adapt_to(kl)
    assert (ppo.config("beta"), ppo.config("lr_multiplier")) == pytest.approx(after)


def test_old_likelihoods_use_the_scaler_that_the_policy_acted_with(twins):
    stored, direct = twins
    data = TrajectoryData(SPEC)
    for seed in range(3):
        data.append(random_steps(20, seed, scale=7))
    before = data("state_set")
    stored.append_to_memory(data)
    np.testing.assert_array_equal(data("state_set"), before)
    np.testing.assert_allclose(stored.scaler.get_param()["var"], before.var(axis=0), rtol=1e-5)
    assert stored.train() == direct.train(data)
    assert len(data) == len(stored.trajectory_memory) == 0
    with pytest.raises(error.MemoryBufferLessThanBatchSizeError):
        stored.train()


def test_steps_chain_across_stores_and_within_their_own_environment():
    interleaved, separate = (new_ppo(scale_observations=False, batch_size=None) for _ in range(2))
    data, trajectories = random_steps(40), TrajectoryData(SPEC)
    for start in (0, 1):
        trajectories.append(data.take(slice(start, None, 2)))
    data.append_new_set("env_index_set", np.arange(40) % 2, [])
    interleaved.append_to_memory(data.take(slice(14)))
    interleaved.append_to_memory(data.take(slice(14, None)))
    assert interleaved.train() == pytest.approx(separate.train(trajectories), abs=1e-6)


@pytest.mark.parametrize(("size", "mean"), [(None, 4), (-1, 2), (6, 3), (2, 4), (8, 2.5)])
def test_values_are_fitted_on_the_latest_samples(size, mean):
    ppo = new_ppo(
        value_func_memory_size=size, reward_scaling="none", value_func_lr=0.02, hidden_sizes=[]
    )
    for count, reward in [(2, 0), (4, 1), (4, 4)]:
        data = TransitionData(SPEC)
        for _ in range(count):
            data.append([0, 0], [0], [0, 0], True, reward)
        ppo.train(data, train_iter=600)
    assert ppo.value_func.forward([0, 0]).item() == pytest.approx(mean, abs=0.03)


@pytest.mark.parametrize("count", [1, 2, 33])
def test_tiny_and_ragged_batches_stay_finite(ppo, count):
    before = weights_of(ppo.policy)
    ppo.train(random_steps(count))
    assert np.isfinite(weights_of(ppo.policy, ppo.value_func)).all()
    assert (weights_of(ppo.policy) != before).any() == (count > 1)


def test_a_loss_that_is_not_finite_stops_training(ppo):
    assign(ppo.workspace.session, ppo.value_func.network.variables[-1:], [[np.nan]])
    with pytest.raises(error.NonFiniteError):
        ppo.train(random_steps())


@pytest.mark.parametrize("name", ["state_set", "action_set", "new_state_set", "reward_set"])
def test_samples_that_are_not_finite_change_nothing(twins, name):
    (ppo, untouched), data = twins, random_steps()
    data(name)[7] = np.inf
    for take in (ppo.append_to_memory, ppo.train):
        with pytest.raises(error.NonFiniteError, match=f"Step 7 .* in {name}"):
            take(data)
    assert not differences(ppo, untouched)


def size_of_first_step(ppo):
    """Adam's first step moves each weight by the learning rate."""
    ppo.parameters.init()
    before = weights_of(ppo.policy)
    ppo.train(random_steps(32), train_iter=1)
    return np.abs(weights_of(ppo.policy) - before).max()


def test_set_schedules_and_decay_reach_the_next_update():
    ppo, now = new_ppo(final_lr_fraction=0.5), [0]
    assert size_of_first_step(ppo) == pytest.approx(3e-4, rel=1e-2)
    ppo.parameters.set("policy_lr", 0.01)
    assert size_of_first_step(ppo) == pytest.approx(0.01, rel=1e-2)
    ppo.parameters.set_scheduler("policy_lr", LinearScheduler(lambda: now[0], 10, final_p=0))
    now[0] = 6
    assert size_of_first_step(ppo) == pytest.approx(0.004, rel=1e-2)
    ppo.planned_steps = 2 * 96
    assert size_of_first_step(ppo) == pytest.approx(0.003, rel=1e-2)


def test_changed_settings_and_sizes_compile_nothing_new():
    script = """
from pathlib import Path
from test_ppo_update import new_ppo, random_steps
ppo = new_ppo(xla=True)
for count, rate, epochs in [(70, 0.001, 1), (90, 0.002, 3), (200, 0.002, 3)]:
    ppo.parameters.set("policy_lr", rate)
    ppo.train(random_steps(count), train_iter=epochs)
    print(len(list(Path("dump").glob("*before_optimizations.txt"))))
"""
    Path("script.py").write_text(script)
    flags = f"{os.environ['XLA_FLAGS']} --xla_dump_to=dump"
    result = run_python("script.py", PYTHONPATH=path_to_import(__file__), XLA_FLAGS=flags)
    assert result.stdout.split() == ["1", "1", "2"], result.stderr


def test_a_change_that_cannot_take_effect_is_refused():
    ppo = new_ppo()
    with pytest.raises(error.InappropriateParameterSetting, match="built into the graph"):
        ppo.parameters.set("batch_size", 8)
    with pytest.raises(error.InappropriateParameterSetting, match="at most 1"):
        ppo.parameters.set("gamma", 2)
    ppo.parameters.set("clipping_range", None)
    with pytest.raises(error.InappropriateParameterSetting, match="another loss"):
        ppo.train(random_steps())


CLIPPED = {"beta": 0.03}  # At beta's floor, KL control shows in the learning rate.
KL = {"clipping_range": None, "policy_lr": 0.02, "kl_target": 0.005}
CHANGES = {
    "gamma": 0.5,
    "lam": 0.5,
    "rollout_steps": 32,
    "batch_size": 16,
    "policy_train_iter": 3,
    "policy_lr": 0.01,
    "lr_multiplier": 2,
    "final_lr_fraction": 1,
    "clipping_range": 0.0001,
    "entropy_coef": 0.1,
    "kl_control": True,
    "value_func_train_iter": 3,
    "value_func_train_batch_size": 8,
    "value_func_lr": 0.01,
    "value_func_memory_size": 100,
    "value_target": "discounted",
    "reward_scaling": "horizon",
    "max_grad_norm": None,
    "adam_epsilon": 0.1,
    "scale_observations": False,
    "scaler_epsilon": 0.5,
    "observation_clip": 0.5,
    "log_var_init": 0,
    "log_var_speed": 5,
    "hidden_sizes": [9],
    "activation": "relu",
    "orthogonal_init": False,
}
KL_CHANGES = {"kl_target": 1, "beta": 5, "eta": 0}


def outcome(ppo):
    ppo.planned_steps = 200
    for seed in (0, 1):
        ppo.append_to_memory(random_steps(seed=seed))
        ppo.train()
    return weights_of(ppo.policy, ppo.value_func).tolist(), ppo.sampling_plan(1)


@pytest.mark.parametrize(("base", "changes"), [(CLIPPED, CHANGES), (KL, KL_CHANGES)])
def test_every_setting_has_an_effect(base, changes):
    tested_elsewhere = {"xla", "encoder", "noise_colour", "workers"}
    assert {*CHANGES, *KL_CHANGES, *tested_elsewhere} == set(PPO.required_key_dict)
    shared = new_ppo(**base)
    rewound = rewinder(shared)

    def changed(key, value):
        if key not in shared.config.changeable():
            return new_ppo(**{**base, key: value})
        rewound().parameters.set(key, value)
        return shared

    reference = outcome(new_ppo(**base))
    assert outcome(shared) == outcome(changed("gamma", shared.config("gamma"))) == reference
    assert [key for key in changes if outcome(changed(key, changes[key])) == reference] == []
