"""Runs a speed workload on Rejax, with gymnax's version of the task.

`speed.py` starts this in the peers' environment.
"""

# Only that environment has JAX and Rejax.
# mypy: disable-error-code="import-not-found"

import os
import time
from typing import Any

import jax
import rejax
from peer_command import Marks, Spec, serve


def ppo_arguments(spec: Spec) -> dict[str, Any]:
    config = spec["config"]
    return {
        "num_steps": config["rollout_steps"] // config["num_envs"],
        "num_minibatches": config["rollout_steps"] // config["batch_size"],
        "num_epochs": config["policy_train_iter"],
        "gae_lambda": config["lam"],
        "clip_eps": config["clipping_range"][0],
        "learning_rate": config["policy_lr"],
        "ent_coef": config["entropy_coef"],
        "agent_kwargs": {
            "activation": config["activation"],
            "hidden_layer_sizes": config["hidden_sizes"],
        },
    }


def dqn_arguments(spec: Spec) -> dict[str, Any]:
    config = spec["config"]
    if config["hidden_sizes"] != [64, 64] or config["train_every"] != config["num_envs"]:
        raise SystemExit("Rejax's DQN has only 64x64 networks, and trains after every step.")
    decay_steps = config["epsilon_decay_fraction"] * spec["steps"]
    return {
        "buffer_size": config["replay_size"],
        "fill_buffer": config["warm_up_steps"],
        "batch_size": config["batch_size"],
        "num_epochs": config["train_iter"],
        "learning_rate": config["learning_rate"],
        "ddqn": config["double"],
        "polyak": 1 - config["tau"],
        "target_update_freq": config["target_update_every"] * config["train_every"],
        "eps_start": config["epsilon_initial"],
        "eps_end": config["epsilon_final"],
        "exploration_fraction": decay_steps / config["log_every"],  # Of one call's steps.
        "agent_kwargs": {"activation": config["activation"]},
    }


_ALGORITHMS = {"ppo": ppo_arguments, "dqn": dqn_arguments}


def build(spec: Spec) -> Any:
    """An algorithm whose `train` takes `log_every` steps, and evaluates nothing."""
    config = spec["config"]
    algorithm = rejax.get_algo(spec["algorithm"]).create(
        env=spec["env"].removeprefix("baconian/"),
        num_envs=config["num_envs"],
        gamma=config["gamma"],
        max_grad_norm=config["max_grad_norm"],
        total_timesteps=config["log_every"],
        eval_freq=config["log_every"],
        skip_initial_evaluation=True,
        **_ALGORITHMS[spec["algorithm"]](spec),
    )
    return algorithm.replace(eval_callback=lambda *_: None)


def train(_peer: str, spec: Spec, threads: int) -> Marks:
    os.environ["PJRT_NPROC"] = str(threads)  # XLA sizes its pool of threads by this, on first use.
    algorithm, every = build(spec), spec["config"]["log_every"]
    state = algorithm.init_state(jax.random.PRNGKey(spec["seed"]))
    # Ahead of time, as `jit` alone would compile again once the state's weak types have settled.
    advance = jax.jit(lambda old: algorithm.train(train_state=old)[0]).lower(state).compile()
    marks = []
    for _ in range(every, spec["steps"], every):
        state = jax.block_until_ready(advance(state))
        marks.append((int(state.global_step), time.time()))
    return marks


if __name__ == "__main__":
    serve(train, {"rejax": "rejax"})
