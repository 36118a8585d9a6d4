"""Prints the step at which each run of the `exploration` suite first reached the goal."""

import argparse

import baconian

TIME_LIMIT = 200  # On MountainCar, only the goal ends an episode sooner.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    episodes = baconian.results(parser.parse_args().folder).episodes
    goals = episodes["step"].where(episodes["length"] < TIME_LIMIT)
    by_seed = goals.groupby([episodes["name"], episodes["seed"]]).min().unstack()
    by_seed["mean"] = by_seed.mean(axis="columns", skipna=False)
    print(by_seed.to_string(na_rep="never", float_format="{:,.0f}".format))


if __name__ == "__main__":
    main()
