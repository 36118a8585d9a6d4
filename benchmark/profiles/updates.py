"""Times MPO's and AWR's compiled updates against the same steps made one session call each.

The rival runs the algorithm's own step functions as plain graphs, through `Session.run`, on
minibatches that NumPy draws. Its lambda-returns stay compiled, since a plain scan would flatter us.
"""

import argparse
import os
from collections.abc import Callable
from typing import Any

if hasattr(os, "sched_setaffinity"):  # before NumPy and XLA count the cores
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import numpy as np
import tensorflow as tf

from baconian.algo import AWR, MPO
from baconian.algo.memory.rows import Batch
from baconian.algo.memory.sources import Moment
from baconian.config import DictConfig
from baconian.envs import make
from baconian.experiment import Agent
from baconian.tf import Workspace, current_workspace, draws
from benchmark.shared.timing import in_turns, milliseconds, ratios

WORKLOADS = [
    *((MPO, env) for env in ("LunarLander-v3", "LunarLanderContinuous-v3")),
    *((AWR, env) for env in ("LunarLander-v3", "Hopper-v5")),
]
STORED_STEPS = 25_000
RNG = np.random.default_rng(0)


class SessionStep:
    """`function` of nests of arrays, as one `Session.run`. The first call shows it their shapes."""

    def __init__(
        self, function: Callable[..., Any], algo: Any, settings: dict[str, Any], xla: bool = False
    ) -> None:
        self._function, self._xla = function, xla
        self._inputs: list[tf.Tensor] = []
        self._settings = {
            x.name: settings.get(name) for name, x in algo.settings.placeholders.items()
        }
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
            read = {x.name for x in job.get_concrete_function().captured_inputs}
            self._settings = {name: x for name, x in self._settings.items() if name in read}
        feeds = dict(zip(self._inputs, values, strict=True))
        return self._session.run(self._outputs, feeds | self._settings)


def awr_by_steps(awr: AWR) -> Callable[[], None]:
    size, paths = awr.config("batch_size"), awr.learner.paths_of(awr.memory.steps)[1]
    awr.train()  # The scaler meets the steps.
    paths = paths._replace(
        states=awr.observations(paths.states), next_states=awr.observations(paths.next_states)
    )
    settings = awr.fed_settings() | {"total": paths.count}
    weights = np.full(size, 1 / size, np.float32)
    targets, emphases = (SessionStep(f, awr, settings, True) for f in (awr.targets, awr.emphases))
    critic_step, actor_step = (
        SessionStep(lambda *rows: awr.critic_step(*rows, weights), awr, settings),
        SessionStep(lambda *rows: awr.actor_step(*rows, None, weights), awr, settings),
    )

    def descend(step: SessionStep, role: str, *data: np.ndarray) -> None:
        for rows in RNG.integers(paths.count, size=(settings[f"{role}_train_iter"], size)):
            step(*(column[rows] for column in data))

    def update() -> None:
        descend(critic_step, "critic", paths.states, targets(paths))
        descend(actor_step, "actor", paths.states, paths.actions, emphases(paths))

    return update


def mpo_by_steps(mpo: MPO) -> Callable[[], None]:
    config, size = mpo.config, mpo.config("batch_size")
    settings = mpo.fed_settings()
    stored = mpo.replay_buffer.newest(STORED_STEPS)
    states, next_states = map(mpo.observations, (stored.states, stored.new_states))
    discounts = np.where(stored.sequels > 0, 0, config("gamma")).astype(np.float32)
    table = (states, stored.actions, stored.rewards, discounts, next_states)
    weights = np.full(size, 1 / size, np.float32)

    def moment(key: tf.Tensor, use: int) -> Moment:
        return Moment(lambda: draws.shifted(key, use), 0, 0)

    critic_step = SessionStep(
        lambda rows, key: mpo.critic_step(Batch(*rows), moment(key, 0)), mpo, settings
    )
    e_step = SessionStep(lambda rows, key: mpo.e_step(Batch(*rows), moment(key, 1)), mpo, settings)
    m_step = SessionStep(lambda rows, *rest: mpo.m_step(Batch(*rows), *rest), mpo, settings)
    move = mpo.learner.networks.move_targets
    move_targets = SessionStep(lambda _: [moved[:1] for moved in move(1.0)], mpo, settings)

    def update() -> None:
        for rows in RNG.integers(STORED_STEPS, size=(config("train_iter"), size)):
            batch = [*(column[rows] for column in table), weights]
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
