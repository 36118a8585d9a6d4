import gymnasium
import numpy as np
import pytest
import tensorflow as tf

import baconian
from baconian.algo import (
    CategoricalMLPPolicy,
    ModelPredictiveControl,
    Policy,
    UniformRandomPolicy,
)
from baconian.algo.dynamics import (
    CostFunc,
    EquationsModel,
    LearnedRewardFunc,
    LinearDynamicsModel,
    LinearRegressionDynamicsModel,
    ModelEnsemble,
    RandomTerminalFunc,
    RewardFunc,
    RewardFuncCostWrapper,
    TerminalFunc,
)
from baconian.algo.dynamics.world import World
from baconian.algo.planning.proposals import colouring
from baconian.common import error
from baconian.common.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.core.onlookers import Asker
from baconian.envs import TensorEnv
from baconian.tf import Workspace, draws, from_numpy
from model_helpers import LINE, MASS, Fenced, best_path, mass_steps, planner

PLANNERS = ["shooting", "cem", "mppi"]
PENDULUM = EnvSpec(Box(-8, 8, (3,)), Box(-2, 2, (1,)))


def toward_two(states, actions, new_states):
    return -((new_states[:, 0] - 2) ** 2) - actions[:, 0] ** 2


def best_return(algo, state=0.0):
    return best_path(algo, state)["return"]


@pytest.mark.parametrize("method", ["cem", "mppi"])
@pytest.mark.parametrize("space", [Box(-1, 3, (1,)), Discrete(4, start=-1)], ids=["box", "choices"])
def test_refitting_finds_a_long_path_that_no_blind_draw_would(workspace, method, space):
    algo = planner(
        lambda states, actions, new: -((actions[:, 0] - states[:, 0] % 3) ** 2),
        lambda states, actions: states + 1,
        EnvSpec(LINE.obs_space, space),
        **{"planner": method, "horizon": 16, "paths": 300, "iterations": 12, "noise_exponent": 0},
        deviation=0.7 if method == "cem" else 0.2,
    )
    assert best_return(algo) > -0.5  # The best of as many uniform paths is near -7.


@pytest.mark.parametrize("method", PLANNERS)
def test_each_planner_finds_a_known_optimum_under_xla(workspace, method):
    # Over two steps from 0, the best actions are 1.2 and 0.4. Greed would choose 1.
    algo = planner(toward_two, planner=method, horizon=2, paths=2000, xla=True)
    assert algo.predict([0.0]) == pytest.approx([1.2], abs=0.05)
    np.testing.assert_allclose(algo.predict([[2.0], [-20.0]]), [[0], [3]], atol=0.1)
    assert len(np.unique(algo.predict(np.zeros((3, 1))))) == 3, "Each row has its own draws."
    assert algo.parameters("gamma") is algo.settings.placeholders["gamma"]


@pytest.mark.parametrize(
    ("method", "space", "best"),
    [
        ("shooting", MultiDiscrete([2, 4], start=[-3, 1]), [-2, 3]),
        ("cem", MultiDiscrete([2, 4]), [1, 3]),
        ("mppi", MultiBinary(3), [1, 0, 1]),
    ],
    ids=str,
)
def test_each_planner_finds_the_best_choice(workspace, method, space, best):
    def reward(states, actions, new_states):
        return -tf.reduce_sum(tf.abs(actions - best), axis=1)

    spec = EnvSpec(LINE.obs_space, space)
    action = planner(reward, lambda states, _: states, spec, planner=method, horizon=2).predict([0])
    assert space.contains(action)
    np.testing.assert_array_equal(action, best)


def test_a_cost_is_made_small_by_its_class_or_by_the_flag(workspace):
    def height(states, actions, new_states):
        return new_states[:, 0]

    as_reward, as_cost = (
        planner(height, warm_start=False),
        planner(CostFunc(cost=height), name="other", warm_start=False),
    )
    for algo, default in ((as_reward, 3), (as_cost, -1)):
        actions = [algo.predict([0.0], flag).item() for flag in (None, True, False)]
        assert actions == pytest.approx([default, 3, -1], abs=0.05)


def test_nothing_counts_after_an_end_and_later_rewards_are_discounted(workspace):
    algo = planner(
        lambda states, actions, new: tf.where(new[:, 0] > 2, np.nan, 1.0),
        lambda states, actions: states + 1,
        terminal=lambda states, actions, new: new[:, 0] >= 2,
        horizon=5,
    )
    assert best_return(algo) == 2
    algo.parameters.set("gamma", 0.5)
    assert best_return(algo, -1) == 1.75


@pytest.mark.parametrize(("method", "xla"), [("shooting", False), ("mppi", False), ("cem", True)])
def test_a_path_that_diverges_is_never_chosen(workspace, method, xla):
    def equations(states, actions):  # The best action, and the mean of the good ones, is in a hole.
        return states + tf.where(tf.abs(actions - 1) < 0.5, np.nan, 0.0)

    def reward(states, actions, new_states):
        return -tf.abs(actions[:, 0] - 1)

    algo = planner(reward, equations, planner=method, horizon=1, xla=xla)
    for state in range(10):
        assert 0.5 <= abs(algo.predict([state]).item() - 1) < 0.6


def test_an_infinite_reward_does_not_win_and_no_finite_path_is_an_error(workspace):
    def reward(states, actions, new_states):
        return tf.where(actions[:, 0] > 2, np.inf, actions[:, 0]) / states[:, 0]

    algo = planner(reward, horizon=1)
    assert 1.9 < algo.predict([1.0]) <= 2
    with pytest.raises(error.NonFiniteError, match="Every path from"):
        algo.predict([0.0])


def test_particles_follow_one_member_each(workspace):
    members = [LinearDynamicsModel(LINE, [[1, 0]], [b], name=f"m{b}") for b in (-1, 1)]
    model, returns = ModelEnsemble(members), []
    for particles in (None, 3):
        config = DictConfig.from_template("mpc", xla=False, horizon=3, particles=particles)
        algo = ModelPredictiveControl(
            LINE, model, config, None, f"mpc{particles}", reward_func=lambda s, a, n: n[:, 0] ** 2
        )
        algo.init()
        returns.append(best_return(algo))
    assert returns == [0, 1 + 4 + 9]


def test_functions_in_numpy_and_for_single_steps_plan_alike(workspace):
    class Single(RewardFunc):
        def __call__(self, state, action, new_state):
            return -((new_state - 2) ** 2) - action**2

    rewards = [toward_two, from_numpy(toward_two), Single()]
    algos = [planner(r, name=f"mpc{i}", paths=30, xla=i > 0) for i, r in enumerate(rewards)]
    algos.append(planner(toward_two, from_numpy(np.add), paths=30, xla=True))
    actions = [algo.predict([0.0], deterministic=True) for algo in algos]
    np.testing.assert_allclose(actions, [actions[0]] * 4, atol=1e-5)


def test_a_warm_start_improves_on_the_last_path_until_the_episode_ends(workspace):
    def reward(states, actions, new_states):
        return -tf.abs(actions[:, 0] - 2.5)

    algo = planner(reward, horizon=1, paths=3, iterations=1, deviation=0.1)
    first = algo.predict([0.0], deterministic=True)
    assert [algo.predict([0.0]) for _ in range(60)][-1] == pytest.approx([2.5], abs=0.05)
    algo.reset()
    assert algo.predict([0.0], deterministic=True) == first < 2
    algo.parameters.set("warm_start", False)
    assert [algo.predict([0.0]) for _ in range(60)][-1] < 2


def test_a_policy_proposes_the_paths(workspace):
    class Homing(Policy):
        def forward(self, obs):
            return 0.25 - obs

    algo = planner(toward_two, policy=Homing(LINE), planner="shooting", paths=2, xla=True)
    assert algo.predict([1.0]) == -0.75

    spec = EnvSpec(LINE.obs_space, Discrete(3, start=1))
    layers = [{"N_UNITS": 3, "W_GAIN": 0.0, "B_INIT_VALUE": [0, 50, 0]}]
    policy = CategoricalMLPPolicy(spec, "choices", "choices", layers)
    algo = planner(toward_two, spec=spec, policy=policy, name="other", planner="shooting")
    assert algo.predict([-50.0]) == 2  # It never proposes 3, which would be better.


def test_every_setting_of_the_search_has_an_effect(workspace):
    def action(method, **settings):
        with Workspace(seed=0, device="cpu"):
            return (
                planner(toward_two, planner=method, **{"horizon": 4, **settings})
                .predict([0.0])
                .item()
            )

    changes = {"horizon": 1, "paths": 50, "elite_fraction": 0.5, "kept_fraction": 1.0}
    actions = [action("cem", **{key: value}) for key, value in changes.items()]
    actions += [action("cem"), action("cem", noise_exponent=0)]
    algo = planner(toward_two, planner="mppi", warm_start=False)
    fed = {"gamma": 0.9, "deviation": 0.1, "iterations": 6, "smoothing": 0.5, "temperature": 0.01}
    for key, value in {"warm_start": False, **fed}.items():
        algo.parameters.set(key, value)
        actions.append(algo.predict([0.0], deterministic=True).item())
    assert len(set(actions)) == len(actions)


def test_coloured_noise_has_its_spectrum_and_a_variance_of_one():
    noise = colouring(32, 2.0) @ np.random.default_rng(0).standard_normal((32, 20_000))
    np.testing.assert_allclose(noise.var(axis=1), 1, rtol=0.05)
    power = (np.abs(np.fft.rfft(noise, axis=0)) ** 2).mean(axis=1)
    np.testing.assert_allclose(power[1] / power[[2, 4, 8]], [4, 16, 64], rtol=0.05)


def test_a_planner_may_be_random_in_all_training_and_take_its_functions_late(
    workspace,
):
    config = {"horizon": 1, "paths": 500, "planner": "shooting", "warm_up_steps": None}
    model = LinearDynamicsModel(LINE, [[1, 1]], [0])
    algo = ModelPredictiveControl(LINE, model, config, UniformRandomPolicy(LINE))
    algo.set_terminal_reward_function_for_dynamics_env(None, toward_two)
    algo.init()
    algo.set_status("TRAIN")
    assert np.ptp([algo.predict([0.0]) for _ in range(30)]) > 3
    algo.set_status("TEST")
    assert algo.predict([0.0]) == pytest.approx([1], abs=0.05)
    algo.dynamics_env.set_terminal_reward_func(RandomTerminalFunc(), CostFunc(cost=toward_two))
    assert abs(algo.predict([0.0]) - 1) > 1.9


def test_a_loaded_agent_plans_once_it_is_given_its_functions(workspace):
    algo = planner(toward_two)
    algo.save(0, "saved")
    with pytest.raises(error.CheckpointError, match=r"supply=.'equations'"):
        baconian.load("saved/mpc-0")
    with baconian.load("saved/mpc-0", supply={"equations": tf.add, "reward": toward_two}) as agent:
        assert agent.predict([0.0]) == algo.predict([0.0], deterministic=True)


@pytest.mark.parametrize("method", ["shooting", "cem", "mppi"])
def test_a_plan_begins_with_an_allowed_action(workspace, method):
    spec = EnvSpec(LINE.obs_space, gymnasium.spaces.MultiDiscrete([3, 2], start=[1, 0]), True)
    settings = {"planner": method, "paths": 40, "iterations": 2, "smoothing": 0.9}
    algo = planner(lambda s, a, new: a[:, 0] + a[:, 1], lambda s, a: s, spec, horizon=1, **settings)
    # The path that is kept from each decision is forbidden in the next.
    for mask, best in (([1] * 5, [3, 1]), ([1, 1, 0, 1, 0], [2, 0]), ([1, 0, 0, 0, 1], [1, 1])):
        assert algo.predict([0.0], action_mask=mask).tolist() == best


EXACT = {"model": "equations", "xla": False, "horizon": 3, "iterations": 2, "eval_episodes": 1}


def test_a_tensor_env_is_its_own_model_and_is_given_again_to_load():
    places = np.float32([[0], [1], [2]])
    baconian.train("pets", Fenced, 2, out="run", config=EXACT | {"paths": 20}, quiet=True).close()
    with pytest.raises(error.UsageError, match="model is its TensorEnv"):
        baconian.load("run")
    with baconian.load("run", env=Fenced()) as agent:
        assert agent.predict(places, action_mask=places != [0, 1, 2]).tolist() == [3, 3, 2]
        assert agent.algo.dynamics_model.predict(places, [1, 1, 1]).tolist() == [[1], [2], [0]]
    baconian.export("run", "model", env=Fenced)
    model = tf.saved_model.load("model")
    inputs = {"observation": tf.constant(places), "action_mask": tf.constant(np.eye(3) > 0)}
    assert model.signatures["serving_default"](**inputs)["action"].numpy().tolist() == [1, 2, 3]


def test_a_task_is_planned_with_its_arguments():
    config = EXACT | {"env_kwargs": {"g": 2.0, "max_episode_steps": 2}}
    baconian.train("mpc", "baconian/Pendulum-v1", 1, out="run", config=config, quiet=True).close()
    with baconian.load("run") as agent:
        speed = agent.algo.dynamics_model.predict([0, 1, 0], [0.0])[0, 2]
    assert speed == pytest.approx(0.05 * 1.5 * 2)


def test_a_random_tasks_reward_belongs_to_the_step_that_it_took(workspace):
    class Gusty(TensorEnv):
        observation_space, action_space = LINE.obs_space, LINE.action_space

        def reset_batch(self, count, key):
            return tf.zeros([count, 1])

        def step_batch(self, state, actions, key):
            new = state + draws.normal(state.shape, key)
            return new, new[:, 0], new[:, 0] > 0

    env = Gusty()
    parts = EquationsModel(LINE, env), RewardFunc(reward=env), TerminalFunc(terminal=env)
    world = World(*parts)
    paths = world.roll_out(tf.zeros([4, 1]), 3, lambda _, states: states, tf.constant([5, 6]))
    new, (rewards, ends) = workspace.session.run([paths.new_states[..., 0], world.outcomes(paths)])
    assert np.array_equal(rewards, new) and np.array_equal(ends, new > 0)
    assert parts[2]([9.0], [0.0], [9.0]) and not parts[2]([-9.0], [0.0], [-9.0])
    with pytest.raises(error.WrongTypeError, match="must be a TensorEnv"):
        EquationsModel(LINE, gymnasium.make("Pendulum-v1"), name="other")


def train_briefly(steps, options=None, **settings):
    config = {"xla": False, "horizon": 2, "paths": 4, "iterations": 1, "task": "Pendulum-v1"}
    config |= {"warm_up_steps": 40, "model_train_every": 20, "eval_episodes": 1, **settings}
    env = gymnasium.make("Pendulum-v1", max_episode_steps=10)
    return baconian.train("pets", env, steps, config=config, quiet=True, **(options or {}))


@pytest.mark.parametrize("model", ["gp", "local-linear"])
def test_any_model_serves_a_spec_and_logs_its_errors(model):
    with train_briefly(80, model=model) as agent:
        for key in ("one_step_error", "multi_step_error"):
            untrained, *_, last = (row["value"] for row in agent.algo.recorder.get_log(key))
            assert last < 0.7 * untrained


def has_planned(algo):
    return algo.acting.carried.parts[Asker.TRAINING].rows.any()


def test_planning_starts_after_the_first_fit_or_at_once_when_fine_tuning():
    settings = {"model": "linear", "warm_up_steps": 5, "memory_size": 12, "error_horizon": 1}
    with train_briefly(19, {"out": "run"}, **settings) as agent:
        assert not has_planned(agent.algo)
        algo = agent.learn(2).algo
        assert has_planned(algo)
        assert len(algo.memory) == 20 + 1, "The first fit had more new steps than memory_size."
        errors = [algo.recorder.get_log(f"{k}_step_error")[0]["value"] for k in ("one", "multi")]
        assert errors[0] == errors[1]
    with train_briefly(1, {"init_from": "run"}, **settings) as agent:
        assert has_planned(agent.algo)


def test_a_reward_that_was_never_learned_is_not_planned_for(workspace):
    algo = planner(None, task="Pendulum-v1", learn_reward=True, spec=PENDULUM, warm_up_steps=0)
    state = np.float32([1, 0, 0])
    for use in (lambda: algo.predict(state), lambda: algo.dynamics_env.step([0.0], state, True)):
        with pytest.raises(error.UsageError, match=r"has not been trained.*give a reward_func"):
            use()
    algo.set_status("TRAIN")
    actions = algo.predict(np.tile(state, (500, 1)))
    assert np.histogram(actions, 4, (-2, 2))[0].min() > 90, "It explores uniformly."


def test_a_cost_that_wraps_an_unlearned_reward_is_not_planned_for(workspace):
    algo = planner(RewardFuncCostWrapper(LearnedRewardFunc(LINE)), warm_up_steps=0)
    with pytest.raises(error.UsageError, match="has not been trained"):
        algo.predict(np.zeros(1))


def test_a_fit_sees_all_new_steps_whatever_the_memory_size(workspace):
    config = DictConfig.from_template("mpc", xla=False, model="linear", memory_size=10)
    model = LinearRegressionDynamicsModel(MASS)
    algo = ModelPredictiveControl(MASS, model, config, reward_func=toward_two)
    algo.init()
    kept = []
    for count in (50, 0, 4):
        algo.append_to_memory(mass_steps(count))
        algo.train()
        kept.append(len(algo.memory))
    assert kept == [50, 50, 10]


def test_unbounded_actions_are_refused(workspace):
    with pytest.raises(error.UnsupportedSpaceError, match=r"finite bounds.*ilqr"):
        planner(toward_two, spec=EnvSpec(LINE.obs_space, Box(-np.inf, np.inf, (1,))))
