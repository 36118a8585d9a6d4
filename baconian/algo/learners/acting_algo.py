"""What the algorithms with an `act` share: every way of acting derives from that one function.

B is the number of rows, and A of an action's numbers.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from baconian.algo.algo import Algo
from baconian.algo.learners.acting import Acting, Sight
from baconian.algo.learners.settings import Settings
from baconian.algo.maths.choices import random_actions
from baconian.algo.maths.noise import Noise
from baconian.algo.networks.observation_input import ObservationInput
from baconian.common.state import Parts
from baconian.core.status import register_counter_info_to_status_decorator
from baconian.tf.placeholder_input import MultiPlaceholderInput
from baconian.tf.workspace import Session


class ActingAlgo(Algo, MultiPlaceholderInput):
    """In functions of tensors, `settings` holds a placeholder for each number that may change."""

    observations: ObservationInput
    settings: Settings
    acting: Acting
    noise: Noise | None = None
    """An exploring `act` finds a draw of it in its `sight`."""
    warm_up_steps = 0
    """The actions in training are random until it has been given this many steps."""
    remembers_warm_up = True
    """Whether `act` runs beside those random actions, so that its memory follows every step."""
    acts_in_loops = True
    """False if `predict` does more than `act`, so that no loop in the graph can stand in for it."""
    compiles_acting = False
    """Whether a loop around `act` may be left to XLA."""

    # What a subclass implements.

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """The actions' numbers [B, A], and the next memory. Without a `key` they are greedy."""
        raise NotImplementedError

    def act_at_random(self, sight: Sight, key: tf.Tensor) -> tf.Tensor:
        """The actions' numbers [B, A] in the warm-up: even draws from the allowed ones."""
        return random_actions(self.env_spec.action_space, sight.rows, sight.allowed, key)

    def remember(self, memory: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        """The `memory` from `act`, once it is known which `actions` the environment gets."""
        return memory

    def paced(self, settings: Mapping[str, Any], steps: Any, planned: Any) -> dict[str, Any]:
        """The settings that follow the `steps` of a run of `planned`, which may be None.

        It is given numbers on the host, and tensors inside a loop. `ramp` takes both.
        """
        return {}

    @property
    def steps_stored(self) -> int:
        """The steps that `paced` counts."""
        raise NotImplementedError

    def steady_settings(self) -> dict[str, Any]:
        """The settings as the graph takes them, before `paced` has changed any."""
        return {**self.config.constants, **self.parameters.present_values()}

    # What agents and scripts call.

    def fed_settings(self) -> dict[str, Any]:
        fed = self.steady_settings()
        fed.update(self.paced(fed, self.steps_stored, self.planned_steps))
        return fed

    @register_counter_info_to_status_decorator(1, "predict")
    def predict(
        self,
        obs: Any,
        sess: Session | None = None,
        batch_flag: bool = False,
        deterministic: bool = False,
        action_mask: Any = None,
    ) -> Any:
        """A batch of actions inside the space, of length 1 for a single observation."""
        return self.actions_for(obs, action_mask, deterministic, sess)

    def actions_for(self, obs: Any, masks: Any, deterministic: bool, sess: Session | None) -> Any:
        is_warming = self.steps_stored < self.warm_up_steps and not self.is_testing
        return self.acting(obs, masks, not deterministic, is_warming, sess)

    def act_in_graph(
        self, numbers: tf.Tensor, memory: tf.Tensor, allowed: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        with self.settings.standing_in(self.fed_settings()):
            sight = Sight(self.observations.as_it_stands(numbers), allowed, memory)
            actions, memory = self.act(sight, None)
        if self.memory_size:
            memory = self.remember(memory, self.acting.clipped(actions))
        return actions, memory

    def reset(self, env_indices: Sequence[int] | None = None) -> None:
        if self.acting.width:
            self.acting.carried.present.forget(env_indices)

    @register_counter_info_to_status_decorator(1, "test", under_status="TEST")
    def test(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return super().test()

    def declare_state(self) -> Parts:
        return {**super().declare_state(), **self.acting.declare_state()}
