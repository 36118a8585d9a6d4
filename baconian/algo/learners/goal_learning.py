"""Whether a replay learner uses hindsight, which is known only once it has met its task."""

import warnings
from typing import Any

import numpy as np

from baconian.algo.learners.replay_memory import ReplayMemory
from baconian.algo.memory.hindsight import Hindsight
from baconian.algo.memory.relabelling import Relabelling
from baconian.algo.memory.sources import Draws, Passes, Source
from baconian.common.error import InappropriateParameterSetting
from baconian.common.spaces import Space
from baconian.common.state import Attributes, Parts, Role, Stateful
from baconian.config.dict_config import DictConfig
from baconian.envs.goals import ACHIEVED, DESIRED, GoalFunctions, goal_functions_of, shows_goals
from baconian.envs.instances import Instances

_USUAL_SHARE = 0.8


class GoalLearning(Stateful):
    """Hindsight in place of the `plain` source.

    What stands in its way is an error if `hindsight_share` asks for it, and otherwise a warning.
    """

    def __init__(
        self, space: Space, config: DictConfig, memory: ReplayMemory, plain: Source
    ) -> None:
        self._space: Any = space
        self._config, self._memory, self._plain = config, memory, plain
        self._share = config.config_dict.get("hindsight_share", 0)
        self._is_possible = self._share != 0 and shows_goals(space)
        if self._share and not self._is_possible:
            raise InappropriateParameterSetting(
                f"hindsight_share needs observations with the keys {ACHIEVED} and {DESIRED}."
            )
        memory.links_steps |= self._is_possible
        self._hindsight: Hindsight | None = None
        self._is_given = self._is_on = self._predates_hindsight = False

    @property
    def source(self) -> Source:
        self.check_ready()
        return self._hindsight if self._hindsight and self._is_used else self._plain

    def check_ready(self) -> None:
        if self._share and not self._is_on:
            raise InappropriateParameterSetting(
                "hindsight_share needs the task's compute_reward. A run finds that method in its "
                "environment, unless it learns in a model. A script passes it to use_hindsight."
            )

    def give(self, functions: GoalFunctions) -> None:
        """A script's own, which no environment's replace."""
        if not self._is_possible:
            raise InappropriateParameterSetting(
                f"Hindsight needs observations with the keys {ACHIEVED} and {DESIRED}, and an "
                "algorithm with a hindsight_share other than 0."
            )
        self._use(functions)
        self._is_given, self._predates_hindsight = True, False

    def find_in(self, instances: Instances) -> None:
        if self._is_given or not self._is_wanted:
            return
        self._is_on = False
        try:
            if functions := goal_functions_of(instances, self._space):
                self._use(functions)
        except InappropriateParameterSetting as error:
            if self._share:
                message = f"hindsight_share cannot be used. {error}"
                raise InappropriateParameterSetting(message) from error
            warnings.warn(
                f"This goal task is learned without hindsight. {error} To accept that, set "
                "hindsight_share to 0.",
                stacklevel=1,
            )

    def declare_state(self) -> Parts:
        """A run that was stored without this goes on as it began."""
        origin = Attributes(self, Role.PROGRESS, added={"_predates_hindsight": True})
        return {"hindsight": origin} if shows_goals(self._space) else {}

    @property
    def _is_wanted(self) -> bool:
        return self._is_possible and bool(self._share or not self._predates_hindsight)

    @property
    def _is_used(self) -> bool:
        return self._is_on and self._is_wanted

    def _use(self, functions: GoalFunctions) -> None:
        memory, plain = self._memory, self._plain
        if type(plain) not in (Draws, Passes):
            raise InappropriateParameterSetting(
                f"Batches from {type(plain).__name__} cannot be given new goals."
            )
        has_bonus = memory.bonus is not None and memory.bonuses is None
        relabel = Relabelling(functions, self._space, memory.buffer, memory.frames, has_bonus)
        if self._hindsight is None:
            passes = plain if isinstance(plain, Passes) else None
            share = self._share or _USUAL_SHARE
            self._hindsight = Hindsight(memory.buffer, self._config, share, passes)
        self._hindsight.relabel, self._is_on = relabel, True

        def variants(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
            """A scaler that knew only the task's own goals might clip all the new ones alike."""
            return relabel.aimed_where_they_are(numbers) if self._is_used else None

        memory.scaling.variants = variants
