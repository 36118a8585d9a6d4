"""`baconian.evaluate`, which imports TensorFlow only for an agent."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from baconian.common.error import InappropriateParameterSetting, WrongTypeError
from baconian.common.files import PathLike
from baconian.config.spec import RANDOM_RULE
from baconian.envs.evaluation import EvaluationResult, warn_of_absent_sums
from baconian.envs.maker import EnvSource
from baconian.rules import Rule, envs_for_rule, play_rule

if TYPE_CHECKING:
    from baconian.experiment import AgentHandle


def evaluate(
    policy: "Rule | AgentHandle | PathLike",
    env: EnvSource | None = None,
    episodes: int = 10,
    seed: int = 0,
    *,
    config: Mapping[str, Any] | None = None,
) -> EvaluationResult:
    """Scores `policy` on the episodes that an agent's `evaluate` plays for `seed`.

    It is a function from an observation to an action, "random", an agent or a run folder. A
    function with a parameter `action_mask` is given the mask. `config` sets `env` up for a function
    or for "random", as it would for `train`.
    """
    if not isinstance(config, Mapping | None):
        raise WrongTypeError(f"config must map settings to values; got {config!r}.")
    if not (callable(policy) or (isinstance(policy, str) and policy == RANDOM_RULE)):
        return _evaluate_agent(policy, env, episodes, seed, config)
    if env is None:
        raise InappropriateParameterSetting("Give the environment in which the rule is to play.")
    with envs_for_rule(env, config or {}) as envs:
        result = play_rule(policy if callable(policy) else None, envs, episodes, seed)
    warn_of_absent_sums(envs.reader.summed, result.metrics)
    return result


def _evaluate_agent(
    agent: object, env: EnvSource | None, episodes: int, seed: int, config: Mapping[str, Any] | None
) -> EvaluationResult:
    from baconian.experiment import AgentHandle, load

    if not isinstance(agent, AgentHandle | str | os.PathLike):
        raise WrongTypeError(
            f'Give a function from an observation to an action, "{RANDOM_RULE}", an agent or a run '
            f"folder, not {agent!r}."
        )
    if config:
        raise InappropriateParameterSetting("config is for a rule. An agent keeps its own set-up.")
    if isinstance(agent, AgentHandle):
        return agent.evaluate(episodes, seed, env=env)
    with load(agent) as loaded:
        return loaded.evaluate(episodes, seed, env=env)
