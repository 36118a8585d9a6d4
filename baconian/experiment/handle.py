"""What `train`, `resume` and `load` return."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from baconian.common.checks import check_finite_output, whole_number
from baconian.common.error import StateOrActionOutOfBoundError, UsageError
from baconian.common.files import PathLike
from baconian.common.recorded.episode_files import reserve_file, save_episodes
from baconian.common.spaces import Box
from baconian.core.env import EnvSpec
from baconian.envs.evaluation import EvaluationResult, seed_of
from baconian.envs.maker import EnvSource
from baconian.envs.vector import VectorEnv
from baconian.envs.viewer import Viewer
from baconian.experiment.callbacks import Callbacks, as_callbacks
from baconian.experiment.reviewing import Review
from baconian.experiment.spec_experiment import SpecExperiment


class AgentHandle:
    """An algorithm, as `algo`, in a graph and a session of its own. Not built directly."""

    def __init__(self, experiment: SpecExperiment) -> None:
        self.experiment = experiment
        self._agent = experiment.agent
        self.algo: Any = experiment.agent.algo

    @property
    def step(self) -> int:
        """Environment steps taken in training."""
        return self._agent.step_count

    @property
    def out(self) -> Path | None:
        """The run folder that `learn` writes to, if there is one."""
        return self.experiment.out

    def predict(self, obs: Any, deterministic: bool = True, action_mask: Any = None) -> Any:
        """One action for one observation, or a batch of actions for a batch.

        An agent with memory takes each row as the next step of its own episode.
        """
        spec = self.algo.env_spec
        observations, is_single = spec.obs_space.as_batch(obs)
        masks = spec.masks_for(observations, action_mask)
        with self.algo.looking():
            actions = self.algo.predict_packed(observations, masks, deterministic)
        return spec.action_space.unpack(actions[0]) if is_single else actions

    def value(self, obs: Any, action_mask: Any = None) -> Any:
        """The discounted return that the agent expects, from one observation or each of a batch.

        In this and the next two, an agent with memory takes the rows as one episode from its start.
        """
        return self._asked("value", obs, self.algo.env_spec.masks_for(obs, action_mask))

    def q_values(self, obs: Any, action: Any = None) -> Any:
        """The same after `action`. Without one: after each discrete action, or else its own."""
        if action is not None:
            _check_inside(self.algo.env_spec, action)
        return self._asked("q_values", obs, action)

    def action_probabilities(self, obs: Any, action_mask: Any = None) -> Any:
        """That of each option, in the order of a mask's flags."""
        masks = self.algo.env_spec.masks_for(obs, action_mask)
        return self._asked("action_probabilities", obs, masks)

    def evaluate(
        self,
        episodes: int = 10,
        seed: int = 0,
        deterministic: bool = True,
        env: EnvSource | None = None,
        *,
        render: bool = False,
        video: PathLike | None = None,
    ) -> EvaluationResult:
        """Plays `episodes` in `env`, by default where the run evaluates. Training is unmoved.

        `render` shows them in a window, and `video` names an mp4 or gif file to write.
        """
        viewer = Viewer(render, video) if render or video is not None else None
        with viewer or contextlib.nullcontext(), self._envs(env, viewer) as envs:
            seed = seed_of(seed, "evaluation")
            return self._agent.evaluate(episodes, deterministic=deterministic, seed=seed, env=envs)

    def review(self) -> Review:
        """What its data says of a policy that has no environment to be evaluated in."""
        with self._agent.turns.taken():
            return self.experiment.review()

    def record(
        self,
        path: PathLike,
        episodes: int = 10,
        seed: int = 0,
        deterministic: bool = True,
        env: EnvSource | None = None,
    ) -> EvaluationResult:
        """Plays as `evaluate` does, from other starting states, and writes a new `.npz` file."""
        reserve_file(path)
        with self._envs(env, None) as envs:
            seed = seed_of(seed, "recording")
            played = self._agent.test(episodes, deterministic=deterministic, seed=seed, env=envs)
            result = self._agent.last_result
        save_episodes(path, played)
        assert result is not None
        return result

    def learn(self, steps: int, out: PathLike | None = None, *, callbacks: Callbacks = ()) -> Self:
        """Trains for `steps` more, under these `callbacks` alone.

        An agent from `train` or `resume` goes on writing to its run folder. A loaded one leaves
        its source alone. With `out`, either writes a new run folder.
        """
        total = self.step + whole_number("steps", steps, minimum=1)
        self.experiment.callbacks = as_callbacks(callbacks)
        self.experiment.learn_until(total, out)
        return self

    def save(self, path: PathLike) -> None:
        """Writes one checkpoint folder, which `baconian.load` opens."""
        with self._agent.turns.taken():
            self.experiment.save(path)

    def reset(self) -> None:
        """Starts a new episode, for an agent with memory."""
        with self.algo.looking():
            self.algo.reset()

    def close(self) -> None:
        """Frees the session and the environments."""
        self.experiment.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _asked(self, question: str, obs: Any, detail: Any) -> Any:
        answers = self.algo.answers()
        if question not in answers:
            hint = "" if answers else " A subclass can add more in its method `answers`."
            raise UsageError(
                f"{self.experiment.spec.algorithm} has no {question} for this task. It has "
                f"{', '.join(['predict', *answers])}.{hint}"
            )
        observations, is_single = self.algo.env_spec.obs_space.as_batch(obs)
        with self.algo.looking():
            found = answers[question](observations, detail)
        check_finite_output(found, self.algo.name)
        return found[0] if is_single else found

    @contextlib.contextmanager
    def _envs(self, env: EnvSource | None, viewer: Viewer | None) -> Iterator[VectorEnv]:
        agent = self._agent
        with agent.turns.taken(), agent.looking(), self.experiment.test_envs(env, viewer) as envs:
            yield envs


def _check_inside(spec: EnvSpec, action: Any) -> None:
    """A critic would answer for any other action too, with a number that means nothing."""
    space = spec.action_space
    actions, _ = space.as_batch(action)
    space.check_choices(actions)
    for leaf, batch in zip(space.leaves, space.split_leaves(actions), strict=True):
        if not isinstance(leaf, Box):
            continue
        is_inside = (leaf.low <= batch) & (batch <= leaf.high)
        if not is_inside.all():
            origin = ", which were taken from its data" if spec.is_from_data else ""
            raise StateOrActionOutOfBoundError(
                f"{batch[~is_inside][0]} lies outside the agent's actions {leaf}{origin}."
            )
