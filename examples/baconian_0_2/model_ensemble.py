"""That Dyna with three networks, one of which is drawn for each imagined step."""

from ddpg_pendulum import build_ddpg
from dyna import CONFIG, train_with_model
from mpc import build_model
from shared import run

from baconian.algo.model_ensemble import ModelEnsembleAlgo
from baconian.core.ensemble import ModelEnsemble
from baconian.envs.gym_env import make


def task_fn(steps: int) -> None:
    env = make("Pendulum-v0")
    spec = env.env_spec
    members = [build_model(spec, f"model_{number}") for number in range(3)]
    ensemble = ModelEnsemble(model=members, prediction_type="random", env_spec=spec)
    config = CONFIG | {"validation_trajectory_count": 2}
    train_with_model(ModelEnsembleAlgo(spec, ensemble, build_ddpg(spec), config), env)


if __name__ == "__main__":
    run(task_fn, steps=20_000)
