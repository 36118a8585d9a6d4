"""An algorithm's `act` in the graph and as session calls.

B is the number of rows, A of an action's numbers, and M of a mask's flags.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tensorflow as tf

from baconian.algo.encoders.episode_memory import EpisodeMemory
from baconian.algo.maths.noise import ColouredNoise
from baconian.common.checks import check_finite_output
from baconian.common.error import StateOrActionOutOfBoundError
from baconian.common.spaces import Box
from baconian.common.state import Parts, Stateful
from baconian.core.onlookers import Asker
from baconian.core.per_asker import PerAsker
from baconian.tf import draws
from baconian.tf.calls import GraphCall
from baconian.tf.workspace import Session

if TYPE_CHECKING:
    from baconian.algo.learners.acting_algo import ActingAlgo


class Sight(NamedTuple):
    """What an algorithm acts on."""

    states: tf.Tensor
    """Scaled, flat observations."""
    allowed: tf.Tensor | None
    """Booleans [B, M], if the task has action masks."""
    memory: tf.Tensor
    """[B, memory_size], which is zeros as an episode begins."""
    noise: tf.Tensor | None = None
    """A draw of the algorithm's `noise`, if it has one and explores."""

    @property
    def rows(self) -> Any:
        """B, as a number if it is known beforehand."""
        return self.states.shape[0] or tf.shape(self.states)[0]


class _Call(NamedTuple):
    """It takes the states, any masks, any carried rows, any key, and then the settings `names`."""

    run: GraphCall
    names: Sequence[str]


class Acting(Stateful):
    """Between steps it carries rows of `width` numbers: the memory, and then the noise's state."""

    def __init__(self, algo: "ActingAlgo", warms_up: bool = False, traces: bool = True) -> None:
        self._algo, self._spec, self._actions = algo, algo.env_spec, algo.env_spec.action_space
        self._is_coloured = isinstance(algo.noise, ColouredNoise)
        self._sizes = [algo.memory_size, algo.noise.width if algo.noise else 0]
        self.width = sum(self._sizes)
        self.carried = PerAsker(algo, lambda _: EpisodeMemory(self.width))
        self._warms_up = warms_up
        if traces:
            self.trace()

    def trace(self) -> None:
        """Builds the session calls from `act` as it now stands."""
        self._greedy, self._exploring = self._call_for(False), self._call_for(True)
        self._warming = self._call_for(True, is_warming=True) if self._warms_up else self._exploring

    def __call__(
        self,
        obs: Any,
        masks: Any,
        explores: bool,
        is_warming: bool,
        sess: Session | None,
        fed: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        """Packed actions for one observation or many. A caller may have the settings as `fed`."""
        inputs = [self._algo.observations(obs)]
        if masks is not None or self._spec.has_masks:
            inputs.append(self._spec.masks_for(obs, masks))  # type: ignore[arg-type]
        if self.width:
            inputs.append(self.carried.present.recall(len(inputs[0])))
            if explores and self._is_coloured and self._algo.is_testing:
                inputs[-1][:, self._sizes[0] :] = 0  # The policy itself draws independently.
        call = self._greedy
        if explores:
            call = self._warming if is_warming else self._exploring
            inputs.append(self._algo.acting_keys.next_key())
        if call.names:
            inputs += map((fed or self._algo.fed_settings()).__getitem__, call.names)
        rows, *carried = call.run(*inputs, sess=sess)
        actions = self.packed(rows)
        if carried:
            self.carried.present.keep(*carried)
        return actions

    def packed(self, rows: np.ndarray) -> np.ndarray:
        """Actions inside the space, from rows of their numbers."""
        check_finite_output(rows, self._algo.name)
        actions = self._actions.clip_rows(rows)
        try:
            self._actions.check_choices(actions)
        except StateOrActionOutOfBoundError as error:
            raise type(error)(
                f"The method act of {self._algo.name} gave a wrong action: {error}"
            ) from None
        return actions

    def in_graph(
        self,
        states: tf.Tensor,
        allowed: tf.Tensor | None,
        carried: tf.Tensor,
        key: tf.Tensor | None,
        is_warming: tf.Tensor | bool = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The actions [B, A], which are random ones while it `is_warming` up, and what to carry."""
        memory, lasting = self._parts_of(carried)
        actions, sight = None, Sight(states, allowed, memory)
        if key is not None and self._algo.noise:
            noise, lasting = self._algo.noise.draw(sight.rows, lasting, draws.shifted(key, 1))
            sight = sight._replace(noise=noise)
        if is_warming is not True or (self._algo.memory_size and self._algo.remembers_warm_up):
            actions, memory = self._algo.act(sight, key)
        if is_warming is not False:
            random = self._algo.act_at_random(sight, draws.shifted(key, 2))
            actions = random if is_warming is True else tf.where(is_warming, random, actions)
        if self._algo.memory_size:
            memory = self._algo.remember(memory, self.clipped(actions))
        if all(self._sizes):
            return actions, tf.concat([memory, lasting], axis=1)
        return actions, lasting if self._sizes[1] else memory

    def clipped(self, actions: tf.Tensor) -> tf.Tensor:
        """As the environment gets them. What is not finite stays so."""
        leaves = self._actions.leaves
        if not any(isinstance(leaf, Box) for leaf in leaves):
            return actions
        endless = np.array([[-np.inf], [np.inf]])
        bounds = [
            x.flat_bounds if isinstance(x, Box) else endless.repeat(x.number_count, 1)
            for x in leaves
        ]
        inside = tf.clip_by_value(actions, *np.hstack(bounds, dtype=np.float32))
        return tf.where(tf.math.is_finite(actions), inside, actions)

    def declare_state(self) -> Parts:
        if not self.width:
            return {}
        return self.carried.declared_as("memory", Asker.TRAINING, Asker.TRAINING_ENV)

    def _parts_of(self, carried: tf.Tensor) -> list[Any]:
        return tf.split(carried, self._sizes, axis=1) if self._sizes[1] else [carried, None]

    def _call_for(self, explores: bool, is_warming: bool = False) -> _Call:
        spec, settings, placeholder = self._spec, self._algo.settings, tf.compat.v1.placeholder
        states = self._algo.observations.rows_placeholder("state")
        allowed = (
            placeholder(tf.bool, [None, spec.mask_size], "allowed") if spec.has_masks else None
        )
        carried = placeholder(tf.float32, [None, self.width], "memory")
        key = placeholder(tf.int32, [2], "key") if explores else None
        with settings.noting() as read:
            outputs = self.in_graph(states, allowed, carried, key, is_warming)
        inputs = [
            x for x in (states, allowed, carried if self.width else None, key) if x is not None
        ]
        inputs += [settings.placeholders[name] for name in sorted(read)]
        kept = [outputs[0], tf.identity(outputs[1])] if self.width else outputs[:1]
        return _Call(GraphCall(inputs, kept), sorted(read))
