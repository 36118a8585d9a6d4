"""The ids of the package's own tasks, which gymnasium makes only when they are asked for."""

import gymnasium

CLASSIC_TASKS = {
    "CartPole-v1": "CartPole",
    "Pendulum-v1": "Pendulum",
    "MountainCar-v0": "MountainCar",
    "MountainCarContinuous-v0": "ContinuousMountainCar",
    "Acrobot-v1": "Acrobot",
}
"""The classes in `baconian.envs.tensor.classic`, by gymnasium's ids."""


def register_tasks() -> None:
    for env_id, name in CLASSIC_TASKS.items():
        original = gymnasium.spec(env_id)
        gymnasium.register(
            f"baconian/{env_id}",
            f"baconian.envs.tensor.classic:{name}",
            reward_threshold=original.reward_threshold,
            max_episode_steps=original.max_episode_steps,
        )
