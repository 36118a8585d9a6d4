"""Times MPO's and AWR's compiled updates against the same steps made one session call each.

The rival runs the algorithm's own step functions as plain graphs, through `Session.run`, on
minibatches that NumPy draws. Its lambda-returns stay compiled, since a plain scan would flatter us.
"""

import argparse
import functools
import os
from collections.abc import Callable
from typing import Any

if hasattr(os, "sched_setaffinity"):  # before NumPy and XLA count the cores
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import numpy as np
import tensorflow as tf
from timing import in_turns, milliseconds, ratios

from baconian.algo import AWR, MPO
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.config import DictConfig
from baconian.envs import make
from baconian.experiment import Agent
from baconian.tf import Workspace, current_workspace, draws

WORKLOADS = [
    *((MPO, env) for env in ("LunarLander-v3", "LunarLanderContinuous-v3")),
    *((AWR, env) for env in ("LunarLander-v3", "Hopper-v5")),
]
STORED_STEPS = 25_000
RNG = np.random.default_rng(0)


class SessionStep:
    """`function` of nests of arrays, as one `Session.run`. The first call shows it their shapes."""

    def __init__(self, function: Callable[..., Any], xla: bool = False) -> None:
        self._function, self._xla = function, xla
        self._inputs: list[tf.Tensor] = []
        self._session = current_workspace().session

    def __call__(self, *arrays: Any) -> Any:
        values = tf.nest.flatten(arrays)
        if not self._inputs:
            for value in map(np.asarray, values):
                dtype = tf.int32 if value.dtype.kind == "i" else tf.float32
                self._inputs.append(tf.compat.v1.placeholder(dtype, value.shape))
            tensors = tf.nest.pack_sequence_as(arrays, self._inputs)
            job = tf.function(
                lambda: self._function(*tensors), jit_compile=self._xla, autograph=False
            )
            self._outputs = job()
        return self._session.run(self._outputs, dict(zip(self._inputs, values, strict=True)))


def awr_by_steps(awr: AWR) -> Callable[[], None]:
    job, size = awr._job, awr.config("batch_size")
    targets, emphases = SessionStep(job.targets, xla=True), SessionStep(job.emphases, xla=True)
    weights = np.full(size, 1 / size, np.float32)
    critic_step = SessionStep(lambda x, batch: job.critic_step(x, batch, weights))
    actor_step = SessionStep(lambda x, batch: job.actor_step(x, batch, weights))

    def update() -> None:
        settings = awr._fed_settings(None)
        x = settings | awr._fed_paths(awr._paths_to_train_on(0))
        x["total"] = float(x["total"])

        def descend(step: SessionStep, role: str, data: list[np.ndarray], *fed: str) -> None:
            rates = {key: settings[key] for key in (f"{role}_lr", "lr_fraction", *fed)}
            for rows in RNG.integers(x["count"], size=(settings[f"{role}_train_iter"], size)):
                step(rates, [column[rows] for column in data])

        descend(critic_step, "critic", [x["states"], targets(x)])
        descend(actor_step, "actor", [x["states"], x["actions"], emphases(x)], "bound_penalty")

    return update


def mpo_by_steps(mpo: MPO) -> Callable[[], None]:
    config, size = mpo.config, mpo.config("batch_size")
    # Constants, which spares the rival the feeding of settings.
    settings = {key: value for key, value in config.config_dict.items() if type(value) is float}
    stored = mpo.replay_buffer._newest(STORED_STEPS)
    states, next_states = map(mpo._input, (stored.states, stored.new_states))
    discounts = np.where(stored.sequels > 0, 0, config("gamma")).astype(np.float32)
    table = (states, stored.actions, stored.rewards, discounts, next_states)
    weights = np.full(size, 1 / size, np.float32)

    def moment(key: tf.Tensor, use: int) -> Moment:
        return Moment(settings, lambda: draws.shifted(key, use), 0, 0)

    critic_step = SessionStep(lambda batch, key: mpo._critic_step(batch, moment(key, 0)))
    e_step = SessionStep(lambda batch, key: mpo._e_step(batch, moment(key, 1)))
    m_step = SessionStep(functools.partial(mpo._m_step, settings=settings))
    move_targets = SessionStep(lambda _: [new.assign(old)[:1] for old, new in mpo._target_pairs])

    def update() -> None:
        for rows in RNG.integers(STORED_STEPS, size=(config("train_iter"), size)):
            batch = Batch._make([*(column[rows] for column in table), weights])
            key = mpo.update_keys.next_key()
            critic_step(batch, key)
            candidates, shares, _ = e_step(batch, key)
            for _ in range(config("actor_train_iter")):
                m_step(batch, candidates, shares)
        move_targets(0)

    return update


def table_row(cls: Any, env_id: str, tuned: bool, rounds: int) -> str:
    with Workspace(seed=0, device="cpu"):
        env = make(env_id)
        config = DictConfig.from_template(cls.template, env_id if tuned else None)
        algo = cls.from_config(env.env_spec, config)
        agent = Agent("agent", env, algo, env.env_spec)
        agent.init()
        agent.sample(env, STORED_STEPS, store_flag=True)
        rival = awr_by_steps(algo) if cls is AWR else mpo_by_steps(algo)
        compiled, by_steps = in_turns({"compiled": algo.train, "by steps": rival}, rounds).values()
    cells = [f"`{cls.template}`", env_id, *map(milliseconds, (compiled, by_steps))]
    return f"| {' | '.join(cells)} | {ratios(by_steps, compiled)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--untuned", action="store_true", help="use the default settings")
    arguments = parser.parse_args()
    print("| Algorithm | Task | Compiled, ms | A call for each step, ms | Times as fast (range) |")
    print("|---|---|---|---|---|")
    for cls, env_id in WORKLOADS:
        print(table_row(cls, env_id, not arguments.untuned, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
