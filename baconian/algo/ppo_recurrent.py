"""PPO with memory. N is the padded number of an update's steps, and S the size of a memory."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
import tensorflow as tf

from baconian.algo.algo import Config
from baconian.algo.encoders import Encoder, Encoders, Network, RecurrentEncoder, encoder_for
from baconian.algo.encoders.episode_memory import along_episode
from baconian.algo.encoders.remembering import Remembering, with_memories
from baconian.algo.learners.acting import Sight
from baconian.algo.learners.default_networks import (
    default_stochastic_policy,
    default_value_function,
)
from baconian.algo.memory.paths import Paths
from baconian.algo.policy.stochastic_mlp import StochasticMLPPolicy
from baconian.algo.ppo import PPO
from baconian.algo.value_func import MLPVValueFunc
from baconian.common.checks import typechecked
from baconian.common.error import InappropriateParameterSetting
from baconian.common.sample_data import TransitionData
from baconian.common.state import GrowingArrays, Parts, Role
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.tf.calls import Tensors, placeholders
from baconian.tf.loops import FEWEST_ROWS, pad_rows
from baconian.tf.workspace import Session


class RecurrentPPO(PPO):
    """The policy reads `memory`, and the values a copy of it. Both take its `feature_spec`.

    An update first works out what both memories held at each step. A minibatch is then made of
    runs of `sequence_length` steps, each of which starts from that.
    """

    template = "ppo-recurrent"
    network_names = (*PPO.network_names, "actor_memory", "critic_memory")

    @typechecked
    def __init__(
        self,
        env_spec: EnvSpec,
        stochastic_policy: StochasticMLPPolicy,
        config_or_config_dict: Config,
        value_func: MLPVValueFunc,
        memory: RecurrentEncoder,
        name: str = "ppo_recurrent",
        *,
        encoder: Encoder | None = None,
    ) -> None:
        if memory.sees_actions:
            raise InappropriateParameterSetting(f"{name} needs a memory with sees_actions=False.")
        self.actor_memory = memory
        self._carried = np.zeros((0, 2 * memory.state_size), np.float32)  # by environment
        parts = (stochastic_policy, config_or_config_dict, value_func)
        super().__init__(env_spec, *parts, 0, name=name, encoder=encoder)

    @classmethod
    def from_config(
        cls,
        env_spec: EnvSpec,
        config: DictConfig,
        name: str = "ppo_recurrent",
        *,
        network: Network | None = None,
    ) -> Self:
        encoder, seen = encoder_for(env_spec, config, name, network)
        form = (config("recurrent_size"), config("recurrent_cell"))
        memory = RecurrentEncoder(seen, f"{name}_actor_memory", *form, sees_actions=False)
        policy = default_stochastic_policy(
            memory.feature_spec, config, name, config("log_var_speed")
        )
        value_func = default_value_function(memory.feature_spec, config, name)
        return cls(env_spec, policy, config, value_func, memory, name, encoder=encoder)

    def add_networks(self, *networks: Any) -> None:
        self.run_length = length = self.config("sequence_length")
        for key in ("batch_size", "value_func_train_batch_size"):
            if (self.config(key) or 0) % length:
                raise InappropriateParameterSetting(
                    f"{key} must be a multiple of sequence_length, {length}."
                )
        super().add_networks(*networks)
        self.critic_memory = self.actor_memory.make_copy(name=f"{self.name}_critic_memory")
        memories, width = (self.actor_memory, self.critic_memory), self.env_spec.flat_obs_dim
        self._sides = [
            Remembering(encoder, memory, width, place, length)
            for place, (encoder, memory) in enumerate(zip(self.encoders, memories, strict=True))
        ]
        self.encoders = Encoders(*self._sides)  # type: ignore[arg-type]
        for network, memory in zip((self.policy, self.value_func), memories, strict=True):
            memory.viewpoint = network.viewpoint
            recall = functools.partial(along_episode, memory, None)
            network.viewpoint = dataclasses.replace(network.viewpoint, recall=recall)

    @property
    def feature_spec(self) -> EnvSpec:
        return self.actor_memory.feature_spec

    @property
    def memory_size(self) -> int:
        return self.actor_memory.state_size

    def act(self, sight: Sight, key: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        features, memory = self._sides[0].step(sight.states, sight.memory)
        return self.propose(features, sight, key), memory

    def learn(self, paths: Paths, key: tf.Tensor) -> Tensors:
        follows = tf.pad(paths.continues[:-1], [[1, 0]])
        pairs = zip(self._sides, tf.split(self._inputs["carried"], 2, axis=1), strict=True)
        before, after = zip(
            *(x.recalled(paths.states, follows, first) for x, first in pairs), strict=True
        )
        paths = paths._replace(
            states=with_memories(paths.states, follows, before),
            next_states=with_memories(paths.next_states, 0 * follows, after),
        )
        return {**super().learn(paths, key), "memories": tf.concat(after, axis=1)}

    def value_rows(self, paths: Paths, targets: tf.Tensor) -> tuple[Any, tf.Tensor]:
        return (paths.states, targets), paths.count

    def more_inputs(self) -> Tensors:
        """`carried` [N, 2 S] has both memories at each step that goes on from the last update."""
        self._inputs = placeholders({"carried": (tf.float32, [None, self._carried.shape[1]])})
        return self._inputs

    def update_on(
        self, steps: TransitionData, fed: dict[str, Any], sess: Session | None
    ) -> dict[str, float]:
        order, paths = self.paths_of(steps)
        envs, firsts = np.unique(steps.env_index_set[order], return_index=True)
        lasts = np.append(firsts[1:], len(steps)) - 1
        self._carried = np.pad(
            self._carried, [(0, max(envs[-1] + 1 - len(self._carried), 0)), (0, 0)]
        )
        carried = np.zeros((len(steps), self._carried.shape[1]), np.float32)
        carried[firsts] = self._carried[envs] * ~steps.start_set[order[firsts], None]
        rows = max(FEWEST_ROWS, self.run_length)
        outputs = self.learner.update(paths, fed | {"carried": pad_rows(carried, rows)}, sess, rows)
        self._carried[envs] = outputs.pop("memories")[lasts] * ~steps.done_set[order[lasts], None]
        del outputs["value_targets"]
        return self.learner.as_results(outputs, self.steps_stored + len(steps))

    def declare_state(self) -> Parts:
        return {**super().declare_state(), "carried": GrowingArrays(self, Role.BULK, "_carried")}
