"""The model, reward and terminal function that an algorithm's settings describe."""

from baconian.algo.dynamics.equations import EquationsModel
from baconian.algo.dynamics.gaussian_process import GaussianProcessDynamicsModel
from baconian.algo.dynamics.known_tasks import known_part
from baconian.algo.dynamics.learned_funcs import LearnedRewardFunc, LearnedTerminalFunc
from baconian.algo.dynamics.linear import LinearRegressionDynamicsModel
from baconian.algo.dynamics.local_linear import LocalLinearDynamicsModel
from baconian.algo.dynamics.model import DynamicsModel
from baconian.algo.dynamics.networks import (
    ContinuousMLPGlobalDynamicsModel,
    ProbabilisticEnsembleModel,
    model_layers,
)
from baconian.algo.dynamics.regressor import Fitting
from baconian.algo.dynamics.rewards import RewardFunc
from baconian.algo.dynamics.terminals import TerminalFunc
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec
from baconian.envs.tensor.env import TensorEnv


def default_model(
    env_spec: EnvSpec, config: DictConfig, owner: str, task: TensorEnv | None = None
) -> DynamicsModel:
    """A `task` gives the equations, in place of the known one that the settings name."""
    name = f"{owner}_model"
    widths, activation = config("model_hidden_sizes"), config("model_activation")
    decay, fitting = config("model_weight_decay"), _fitting(config)
    match config("model"):
        case "equations":
            if task is None:
                known_part(config("task"), "equations")
            return EquationsModel(env_spec, task or config("task"), name=name)
        case "linear":
            return LinearRegressionDynamicsModel(env_spec, name=name)
        case "local-linear":
            return LocalLinearDynamicsModel(env_spec, name=name)
        case "gp":
            return GaussianProcessDynamicsModel(env_spec, name_scope=name, name=name)
        case "mlp":
            layers = model_layers(widths, env_spec.flat_obs_dim, activation, decay)
            return ContinuousMLPGlobalDynamicsModel(
                env_spec, name, name, layers, config("model_lr"), fitting=fitting, standardise=True
            )
    size, elites = config("ensemble_size"), config("ensemble_elites")
    return ProbabilisticEnsembleModel(
        env_spec, name, widths, activation, size, elites, decay, fitting
    )


def exact_task(model: DynamicsModel, config: DictConfig) -> TensorEnv | str | None:
    """The task whose reward and ends are known: the model's own, or else that of the settings."""
    return model.tensor_task.env if model.tensor_task else config("task")


def default_reward(
    env_spec: EnvSpec, config: DictConfig, owner: str, task: TensorEnv | str | None
) -> RewardFunc:
    if task and not config("learn_reward"):
        return RewardFunc(reward=task)
    widths = config("reward_hidden_sizes")
    return LearnedRewardFunc(env_spec, f"{owner}_reward", widths, _fitting(config))


def default_terminal(
    env_spec: EnvSpec, config: DictConfig, owner: str, task: TensorEnv | str | None
) -> TerminalFunc:
    if task and not config("learn_reward"):
        return TerminalFunc(terminal=task)
    widths = config("reward_hidden_sizes")
    return LearnedTerminalFunc(env_spec, f"{owner}_terminal", widths, _fitting(config))


def _fitting(config: DictConfig) -> Fitting:
    keys = ("model_lr", "model_batch_size", "model_held_out", "model_patience", "xla")
    return Fitting(*map(config, keys))
