"""Gives DQN an exploration bonus of your own: a count of visits to each cell of a grid.

python examples/new_algorithms/own_bonus.py
"""

import argparse

import numpy as np

from baconian.algo import DQN, DiscreteMLPQValueFunction, ExplorationBonus
from baconian.common import Attributes, Role, Slot, Stateful
from baconian.config import DictConfig
from baconian.core import EnvSpec
from baconian.envs import make
from baconian.experiment import Agent
from baconian.tf import Workspace, make_mlp_config

CELLS = 20
EDGES = np.linspace(-4, 4, CELLS - 1)  # States arrive standardised.


class VisitCount(ExplorationBonus):
    """One over the root of the number of visits to the next state's cell."""

    def __init__(self, env_spec: EnvSpec) -> None:
        super().__init__(env_spec, name="visit_count")
        self.visits = np.zeros((CELLS,) * env_spec.flat_obs_dim)

    def compute(self, states: np.ndarray, next_states: np.ndarray) -> np.ndarray:
        cells = tuple(np.digitize(next_states, EDGES).T)
        np.add.at(self.visits, cells, 1)
        return 1 / np.sqrt(self.visits[cells])

    def declare_state(self) -> dict[str, Slot | Stateful]:
        return {**super().declare_state(), "visits": Attributes(self, Role.LEARNER, "visits")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150_000)
    steps = parser.parse_args().steps
    with Workspace(seed=0):
        env = make("MountainCar-v0")
        spec, config = env.env_spec, DictConfig.from_template("dqn", env="MountainCar-v0")
        layers = make_mlp_config([64, 64], spec.flat_action_dim, "relu")
        network = DiscreteMLPQValueFunction(spec, "q", "q", layers)
        dqn = DQN(spec, config, network, bonus=VisitCount(spec))
        dqn.planned_steps = steps
        agent = Agent("agent", env, dqn, spec)
        agent.init()
        agent.sample(env, config("warm_up_steps"), store_flag=True)
        while agent.step_count < steps:
            agent.sample(env, config("train_every"), store_flag=True)
            agent.train()
        episodes = agent.test(10, deterministic=True)
        print(f"Mean return: {episodes.get_sum_of('reward_set') / 10:.0f}")


if __name__ == "__main__":
    main()
