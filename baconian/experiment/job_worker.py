"""The program that does a study's jobs, one after another. See `baconian.study.jobs`.

It reads jobs and answers from standard input, and writes events to standard output. When its input
ends, as it does if the parent dies, it saves the run and exits.
"""

import contextlib
import json
import math
import os
import queue
import re
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from baconian.common.error import BaconianError
from baconian.common.importing import import_function
from baconian.common.machine import describe_machine
from baconian.common.quiet import STDERR, STDOUT
from baconian.config.spec import RANDOM_RULE, Spec
from baconian.core.run_folder import RunFolder
from baconian.core.run_warnings import WARNINGS, keep_warning
from baconian.envs.evaluation import EvaluationResult, warn_of_absent_sums
from baconian.envs.sampler import RandomActor
from baconian.envs.vector import VectorEnv
from baconian.experiment import api
from baconian.experiment.building import new_experiment
from baconian.experiment.callbacks import Callback, RunControl
from baconian.experiment.run_checkpoints import RunCheckpoints
from baconian.experiment.run_envs import RunEnvs
from baconian.experiment.spec_agent import training_envs
from baconian.rules import play, play_rule

_SECONDS_BETWEEN_STEPS = 0.5
_RANDOM_EPISODES = 20
_COLOURS = re.compile(r"\x1b\[\d+m")  # gymnasium puts them in its warnings


class _Parent(Callback):
    """Takes the standard streams for itself, since an environment may print or read."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.dup(STDOUT)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(STDERR, STDOUT)
        self._messages: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._told_at = -math.inf
        self._is_gone = False
        threading.Thread(target=self._read, daemon=True).start()

    def receive(self) -> dict[str, Any]:
        return {} if self._is_gone else self._messages.get()

    def send(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"kind": kind, **fields}).encode() + b"\n"
        with contextlib.suppress(BrokenPipeError):
            while line:
                line = line[os.write(self._output, line) :]

    def on_episode(self, run: RunControl, total_reward: float, length: int) -> None:
        if time.monotonic() - self._told_at >= _SECONDS_BETWEEN_STEPS:
            self._tell(run, "step")

    def on_evaluation(self, run: RunControl, result: EvaluationResult) -> None:
        self._tell(run, "evaluation", mean_return=result.mean_return, metrics=result.metrics)

    def on_checkpoint(self, run: RunControl, path: Path) -> None:
        self._tell(run, "checkpoint")

    def on_warning(self, message: str) -> None:
        if threading.current_thread() is threading.main_thread():  # The talk has one thread.
            self.send("warning", message=message)
            self.receive()

    def _tell(self, run: RunControl, kind: str, **fields: Any) -> None:
        self.send(kind, step=run.step, **fields)
        if self.receive().get("finish"):
            run.finish()
        self._told_at = time.monotonic()

    def _read(self) -> None:
        for line in self._input:
            self._messages.put(json.loads(line))
        self._is_gone = True
        signal.raise_signal(signal.SIGTERM)
        self._messages.put({})


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The parent may have been ignoring it.
    parent = _Parent()
    while job := parent.receive():
        try:
            with _warnings_kept(parent, Path(job["folder"]) if job["kind"] == "train" else None):
                outcome = _perform(parent, **job)
            parent.send("done", **outcome)
        except Exception as error:
            message = str(error) if isinstance(error, BaconianError) else repr(error)
            parent.send("error", message=message, details=traceback.format_exc())


@contextlib.contextmanager
def _warnings_kept(parent: _Parent, folder: Path | None) -> Iterator[None]:
    """They are written here, since on a cluster this folder replaces the parent's."""
    writing = threading.RLock()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        text = _COLOURS.sub("", str(message))
        if folder is not None:
            with writing:
                keep_warning(folder, text)
        parent.on_warning(text)

    if folder is not None and not RunFolder(folder).holds_a_run:
        (folder / WARNINGS).unlink(missing_ok=True)  # of an attempt that never began
    with warnings.catch_warnings():  # It also makes Python forget what earlier jobs have shown.
        warnings.showwarning = show
        yield


def _perform(
    parent: _Parent, kind: str, spec: dict[str, Any], device: str, folder: str, episodes: int
) -> dict[str, Any]:
    resolved = Spec.from_json(spec)
    assert resolved.env is not None
    if resolved.is_rule:
        return _perform_rule(resolved, episodes)
    if kind == "check":
        with contextlib.closing(new_experiment(resolved, RunEnvs(), device, {})) as run:
            run.prepare_for(resolved.steps)
        return {}
    options: dict[str, Any] = {"device": device, "callbacks": parent, "quiet": True}
    if RunFolder(folder).holds_a_run:
        agent = api.resume(folder, **options)
    else:
        choices = (resolved.algorithm, resolved.env, resolved.steps, resolved.seed)
        agent = api.train(*choices, folder, resolved.config, **options)
    with agent:
        if not episodes:
            return {}
        last = best = agent.evaluate(episodes, resolved.seed)
        random = _random_play(agent.experiment.agent.test_envs, resolved.seed)
    chosen = RunCheckpoints(Path(folder)).best()  # A run without evaluations has none.
    if chosen is not None and chosen.step != last.step:
        with api.load(folder, "best", device=device) as agent:
            best = agent.evaluate(episodes, resolved.seed)
    return _outcome(best, last, random)


def _perform_rule(spec: Spec, episodes: int) -> dict[str, Any]:
    """Its environments are made as a learner's are, so that both play the same episodes."""
    rule = None if spec.algorithm == RANDOM_RULE else import_function(spec.algorithm)
    spec, given = spec.with_settings(env_workers=0, ray_address=None), RunEnvs()
    with training_envs(spec, given.training(spec)) as host, given.evaluating(spec, host) as envs:
        envs.init()
        if not episodes:
            return {}
        result = play_rule(rule, envs, episodes, spec.seed)
        warn_of_absent_sums(spec.config["sum_info"], result.metrics)
        return _outcome(result, result, _random_play(envs, spec.seed))


def _outcome(
    best: EvaluationResult, last: EvaluationResult, random: EvaluationResult
) -> dict[str, Any]:
    return {
        "best": best.to_json(),
        "last": last.to_json(),
        "random_return": random.mean_return,
        "random_cut_episodes": random.cut_episodes,
        "machine": describe_machine(),
    }


def _random_play(envs: VectorEnv, seed: int) -> EvaluationResult:
    envs.seed(0)
    return play(RandomActor(envs.env_spec, seed), envs, _RANDOM_EPISODES)
