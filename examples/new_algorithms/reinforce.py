"""An algorithm of your own, with runs, resuming and checkpoints. From this folder:

baconian train reinforce:Reinforce --env CartPole-v1
"""

from typing import Any, Self

import tensorflow as tf

from baconian.algo import Algo, CategoricalMLPPolicy, SampleProcessor, SamplingPlan
from baconian.common import TransitionData
from baconian.config import DictConfig, construct_dict_config
from baconian.core import EnvSpec, record_return_decorator
from baconian.tf import Adam, CompiledCall, MultiPlaceholderInput, gradients_of, make_mlp_config
from baconian.tf import ParametersWithTensorflowVariable as Parameters


class Reinforce(Algo, MultiPlaceholderInput):
    template = "reinforce.json"

    def __init__(self, env_spec: EnvSpec, config: DictConfig) -> None:
        super().__init__(env_spec, name="reinforce")
        self.config, self.memory = construct_dict_config(config, self), TransitionData(env_spec)
        layers = make_mlp_config([32], env_spec.flat_action_dim, output_gain=0.01)
        self.policy = CategoricalMLPPolicy(env_spec, "policy", "policy", layers)
        states, actions = self.policy.state_input, self.policy.action_input
        with self.workspace.active():
            self.adam = Adam("adam", self.policy.variables)
            gains, rate = (tf.compat.v1.placeholder(tf.float32, shape) for shape in ([None], []))
            inputs = {"states": states, "actions": actions, "gains": gains, "rate": rate}
            self.update = CompiledCall(self.ascend, inputs)
        own = Parameters(self.adam.variables, {}, "own", source_config=self.config)
        MultiPlaceholderInput.__init__(self, [{"obj": self.policy, "attr_name": "policy"}], own)

    @classmethod
    def from_config(cls, env_spec: EnvSpec, config: DictConfig) -> Self:
        return cls(env_spec, config)

    def init(self) -> None:
        self.policy.init()
        self.parameters.init()
        super().init()

    def sampling_plan(self, num_envs: int) -> SamplingPlan:
        return SamplingPlan(train_every=self.config("period"), store_every=self.config("period"))

    def predict(self, obs: Any, batch_flag: bool = False, deterministic: bool = False) -> Any:
        key = None if deterministic else self.acting_keys.next_key()
        return self.policy.act(self.env_spec.obs_space.flatten_n(obs), key)

    def append_to_memory(self, samples: Any) -> None:
        self.memory.union(samples)

    def ascend(self, x: Any) -> dict[str, tf.Tensor]:
        def loss_of() -> tf.Tensor:
            log_probs = self.policy.distribution(x["states"]).log_prob(x["actions"])
            return -tf.reduce_mean(log_probs * (x["gains"] - tf.reduce_mean(x["gains"])))

        loss, gradients = gradients_of(loss_of, self.policy.variables)
        self.adam.apply(gradients, x["rate"])
        return {"loss": loss}

    @record_return_decorator("self")
    def train(self) -> dict[str, Any]:
        steps, self.memory = self.memory, TransitionData(self.env_spec)
        SampleProcessor.add_discount_sum_reward(steps, self.parameters("gamma"), "gains")
        states = self.env_spec.obs_space.flatten_n(steps.state_set)
        fed = {"states": states, "actions": self.policy.encode_actions(steps.action_set)}
        return self.update(fed | {"gains": steps("gains"), "rate": self.parameters("rate")})

    def declare_state(self) -> Any:
        return {**super().declare_state(), "memory": self.memory}
