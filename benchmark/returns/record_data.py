"""Records the data of the suite `fixed-data`: SAC's replay, and its policy's own episodes.

Each teacher stops while it is still learning. Its replay data is every step that it took until
then, and its medium data is as many steps of the policy that it had, sampling its actions. It also
writes twenty walks through a maze, by a guide who takes one step in five at random.
"""

import argparse
import copy
from collections import defaultdict
from pathlib import Path

import numpy as np

import baconian
from baconian.common import TransitionData, load_episodes, save_episodes
from baconian.core import EnvSpec
from baconian.testing import SixRooms

WALKS, SLIPS = 20, 0.2
TEACHER_STEPS = {"Pendulum-v1": 6_000, "HalfCheetah-v5": 40_000, "Hopper-v5": 60_000}
TEACHER_SETTINGS = {
    "Pendulum-v1": {
        "gamma": 0.98,
        "train_every": 8,
        "train_iter": 8,
        "noise_colour": 0,
        "early_noise": 0,
    }
}


def record(env: str, steps: int, seed: int, folder: Path) -> None:
    replay, medium = (folder / f"{env}-{kind}.npz" for kind in ("replay", "medium"))
    config = {"eval_episodes": 0, "n_step": 1, **TEACHER_SETTINGS.get(env, {})}
    with baconian.train("sac", env, steps, seed, config=config, quiet=True) as teacher:
        stored = teacher.algo.replay_buffer.newest(steps)
        np.savez_compressed(
            replay,
            observations=stored.states,
            actions=stored.actions,
            rewards=stored.rewards,
            next_observations=stored.new_states,
            terminations=stored.sequels > 0,
            truncations=np.zeros(steps, bool),  # They show where the states do not join up.
        )
        spec = teacher.algo.env_spec
        played, agent = TransitionData(spec), teacher.experiment.agent
        while len(played) < steps:
            episode = agent.test(1, deterministic=False, seed=seed * steps + len(played))
            played.union(episode.return_as_transition_data())
    save_episodes(medium, played)
    for path in (replay, medium):
        data = load_episodes(path, spec)
        episodes, total = data.done_set.sum(), data.reward_set.sum()
        print(f"| {path.stem} | {len(data):,} | {episodes} | {total / episodes:,.0f} |", flush=True)


def record_walks(seed: int, path: Path) -> None:
    maze, rng = SixRooms(), np.random.default_rng(seed)
    moves, walks = (
        shortest_moves(),
        TransitionData(EnvSpec(maze.observation_space, maze.action_space)),
    )
    for _ in range(WALKS):
        (cell, _), is_done = maze.reset(), False
        while not is_done:
            move = rng.integers(4) if rng.random() < SLIPS else moves[cell]
            new_cell, reward, arrives, is_late, _ = maze.step(move)
            is_done = arrives or is_late
            walks.append(cell, move, new_cell, is_done, reward, is_done and not arrives)
            cell = new_cell
    save_episodes(path, walks)


def shortest_moves() -> dict[int, int]:
    """The move towards the goal from each cell, found by trying them all in copies of the maze."""
    first = SixRooms()
    mazes, ways_in, goals = [(first.reset()[0], first)], defaultdict(list), []
    for cell, maze in mazes:
        for move in range(4):
            new_cell, _, arrives, *_ = (twin := copy.deepcopy(maze)).step(move)
            if new_cell not in ways_in:
                goals += [new_cell] * arrives
                mazes += [(new_cell, twin)] * (not arrives)
            ways_in[new_cell].append((cell, move))
    moves: dict[int, int] = {}
    for reached in goals:
        for cell, move in ways_in[reached]:
            if cell not in moves:
                moves[cell] = move
                goals.append(cell)
    return moves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the teachers")
    parser.add_argument("--out", type=Path, default=Path("runs/data"), help="a new folder")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    print("| Data | Steps | Episodes | Mean return |\n|---|--:|--:|--:|")
    for env, steps in TEACHER_STEPS.items():
        record(env, steps, arguments.seed, arguments.out)
    record_walks(arguments.seed, arguments.out / "SixRooms-v0-walks.npz")


if __name__ == "__main__":
    main()
