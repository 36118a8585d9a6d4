"""Records the data of the suite `fixed-data`: SAC's replay, and its policy's own episodes.

Each teacher stops while it is still learning. Its replay data is every step that it took until
then, and its medium data is as many steps of the policy that it had, sampling its actions.
"""

import argparse
from pathlib import Path

import numpy as np

import baconian
from baconian.common import TransitionData, load_episodes, save_episodes

TEACHER_STEPS = {"Pendulum-v1": 6_000, "HalfCheetah-v5": 40_000, "Hopper-v5": 60_000}


def record(env: str, steps: int, seed: int, folder: Path) -> None:
    replay, medium = (folder / f"{env}-{kind}.npz" for kind in ("replay", "medium"))
    with baconian.train("sac", env, steps, seed, config={"eval_episodes": 0}, quiet=True) as teacher:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the teachers")
    parser.add_argument("--out", type=Path, default=Path("runs/data"), help="a new folder")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    print("| Data | Steps | Episodes | Mean return |\n|---|--:|--:|--:|")
    for env, steps in TEACHER_STEPS.items():
        record(env, steps, arguments.seed, arguments.out)


if __name__ == "__main__":
    main()
