"""From an operations problem to an agent that keeps to its rules, and beats a rule of thumb."""

import argparse
from typing import Any

import gymnasium
import numpy as np

import baconian

SHELF, DAYS = 20, 56
WEEK = (2, 2, 2, 3, 5, 8, 1)  # the mean demand, from Monday


class Stockroom(gymnasium.Env):
    """Each morning, order 0 to 10 crates. They come the next morning, and must fit the shelf."""

    action_space = gymnasium.spaces.Discrete(11)
    observation_space = gymnasium.spaces.Dict(
        stock=gymnasium.spaces.Box(0, SHELF, (1,)), weekday=gymnasium.spaces.Discrete(7)
    )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.day, self.stock, self.asked, self.sold = 0, 6, 0, 0
        return self.observation(), {"action_mask": self.allowed()}

    def step(self, order: int) -> tuple[Any, float, bool, bool, dict]:
        if not self.allowed()[order]:
            raise ValueError(f"{order} crates cannot be ordered today.")
        demand = self.np_random.poisson(WEEK[self.day % 7])
        sold = min(demand, self.stock)
        profit = 3.0 * sold - 0.3 * (self.stock - sold) - 2.0 * (order > 0) - order
        self.stock += order - sold
        self.day, self.asked, self.sold = self.day + 1, self.asked + demand, self.sold + sold
        info = {"action_mask": self.allowed(), "service_level": self.sold / max(self.asked, 1)}
        info["orders"] = order > 0
        return self.observation(), profit, False, self.day == DAYS, info

    def observation(self) -> dict[str, Any]:
        return {"stock": np.array([self.stock], np.float32), "weekday": self.day % 7}

    def allowed(self) -> np.ndarray:
        """The supplier is closed on Sundays."""
        return np.arange(11) <= (0 if self.day % 7 == 6 else SHELF - self.stock)


def order_up_to_twelve(observation: dict[str, Any], action_mask: np.ndarray) -> int:
    wanted = max(12 - int(observation["stock"][0]), 0)
    return min(wanted, np.flatnonzero(action_mask).max())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000)
    steps, metrics = parser.parse_args().steps, {"sum_info": ["orders"]}
    baconian.check(Stockroom)
    config = {**metrics, "num_envs": 8, "gamma": 0.9}
    with baconian.train("ppo", Stockroom, steps, config=config) as agent:
        learned = agent.evaluate(100)
    by_rule = baconian.evaluate(order_up_to_twelve, Stockroom, 100, config=metrics)
    for name, result in (("rule", by_rule), ("agent", learned)):
        service, orders = result.metrics["service_level"], result.metrics["orders"]
        profit = result.mean_return
        print(f"The {name} serves {service:.1%} with {orders:.0f} orders, for {profit:.0f}.")
    print(f"The agent's profit: {learned.mean_return:.0f}")
