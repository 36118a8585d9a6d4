"""Writes the log of a heated room, as its old thermostat might have kept it.

The thermostat ignores the price of power, and people often turn its dial. An hour costs what its
heat does, and the square of the room's distance from 21 degrees.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd

Controller = Callable[[np.ndarray], np.ndarray]
"""From rows of the room's temperature, the outside's and the price, to kilowatts."""


def operate(controller: Controller, days: int, seed: int) -> pd.DataFrame:
    """A row for each hour. The days are run side by side, so their rows are interleaved."""
    rng, hours = np.random.default_rng(seed), []
    room, weather = rng.uniform(16, 24, days), rng.uniform(-5, 12, days)
    for hour in range(25):
        outside = weather - 4 * np.cos(hour * np.pi / 12)
        price = rng.choice([0.1, 0.9], days)
        power = controller(np.column_stack([room, outside, price]))
        later = room + 0.1 * (outside - room) + 0.8 * power + rng.normal(0, 0.1, days)
        seen = {"obs_room": room, "obs_outside": outside, "obs_price": price}
        done = {"action_kw": power, "reward": -price * power - (later - 21) ** 2}
        hours.append(pd.DataFrame({"episode": range(days), "hour": hour, **seen, **done}))
        room = later
    return pd.concat(hours).round(2)


def thermostat(seed: int) -> Controller:
    rng = np.random.default_rng(seed)
    return lambda seen: np.clip(1.5 + 0.5 * (21 - seen[:, 0]) + rng.normal(0, 1, len(seen)), 0, 5)


def daily_return(log: pd.DataFrame) -> float:
    return log.groupby("episode")["reward"].sum().mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="log.csv")
    parser.add_argument("--days", type=int, default=300)
    arguments = parser.parse_args()
    log = operate(thermostat(seed=0), arguments.days, seed=1)
    log.to_csv(arguments.out, index=False, mode="x")
    print(f"The thermostat's mean return in a day: {daily_return(log):.1f}")


if __name__ == "__main__":
    main()
