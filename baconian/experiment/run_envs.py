"""Where a spec's run trains and evaluates, and what its folder may record of that."""

import dataclasses
from dataclasses import dataclass
from typing import NoReturn

from baconian.common.error import InappropriateParameterSetting
from baconian.common.seeding import derive_seed
from baconian.config.spec import SUPPLIED, Spec
from baconian.envs.borrowing import EnvsForTests, for_evaluation
from baconian.envs.layers import ENV_TYPES
from baconian.envs.maker import EnvMaker, EnvSource
from baconian.envs.setup import EnvSetup
from baconian.envs.vector import VectorEnv
from baconian.envs.viewer import Viewer


@dataclass(frozen=True)
class RunEnvs:
    """What the user gave. Either is None where the spec's own is meant."""

    env: EnvSource | None = None
    eval_env: EnvSource | None = None

    def training(self, spec: Spec) -> EnvMaker:
        return _maker(_first(self.env, spec.env, _no_env), spec, spec.config["num_envs"])

    def evaluating(
        self,
        spec: Spec,
        envs: VectorEnv,
        other: EnvSource | None = None,
        viewer: Viewer | None = None,
    ) -> VectorEnv:
        """In `other`, or else in the run's `eval_env`, or else in the task of `envs`."""
        named = _no_eval_env if spec.config["eval_env"] == SUPPLIED else spec.config["eval_env"]
        own, limit = envs.maker.source, spec.config["eval_episode_limit"]
        source = _first(other, self.eval_env, named, own)
        is_object = isinstance(source, ENV_TYPES)
        is_asked_for = other is None and (self.eval_env is not None or named is not None)
        if (source is own) if is_object else (source == own and not is_asked_for):
            return for_evaluation(envs, limit, viewer)
        return EnvsForTests(
            _maker(source, spec, 1, viewer),
            seed=derive_seed(spec.seed, "evaluation envs"),
            env_spec=envs.env_spec,
            summed=envs.reader.summed,
            fallback_time_limit=limit,
            name=f"{envs.name}_twin",
        )

    def naming(self, spec: Spec) -> Spec:
        """`spec`, naming an id only where the user has given that id."""
        maker, config = self.training(spec), dict(spec.config)
        config["env_kwargs"] = maker.setup.kwargs
        if self.eval_env is not None:
            config["eval_env"] = self.eval_env if isinstance(self.eval_env, str) else SUPPLIED
        return dataclasses.replace(spec, env=maker.env_id, config=config)

    def continuing(self, spec: Spec) -> Spec:
        """The same for a run that goes on in its folder, where its scores must stay comparable."""
        named = self.naming(spec)
        if spec.env is not None and named.env not in (None, spec.env):
            raise InappropriateParameterSetting(
                f"This run trains in {spec.env}. To carry its weights to another environment, "
                "start a new run with --init-from."
            )
        if (own := spec.config["eval_env"]) not in (named.config["eval_env"], SUPPLIED):
            raise InappropriateParameterSetting(
                f"This run evaluates in {own or 'its training environment'}. To go on with another "
                "eval_env, load it and give learn a new folder as out."
            )
        return dataclasses.replace(spec, env=named.env)


def _maker(source: EnvSource, spec: Spec, count: int, viewer: Viewer | None = None) -> EnvMaker:
    """The agent needs its wrappers anywhere, but the arguments belong to the run's own id."""
    is_own_id = isinstance(source, str) and source == spec.env
    kwargs, wrappers = spec.config["env_kwargs"] if is_own_id else {}, spec.config["wrappers"]
    setup = EnvSetup(kwargs, wrappers, "python" if viewer else spec.config["vectorization"], count)
    return EnvMaker(source, setup, viewer)


def _first(*sources: EnvSource | None) -> EnvSource:
    return next(source for source in sources if source is not None)


def _no_env() -> NoReturn:
    raise InappropriateParameterSetting(
        "This run names no environment, as it learned from data alone, or was given an object or "
        "a function. Give one: --env ID, or env=... in Python."
    )


def _no_eval_env() -> NoReturn:
    raise InappropriateParameterSetting(
        "This run evaluates in an environment of its own, which was given as an object or a "
        "function. Give it again: --eval-env ID, or eval_env=... in Python."
    )
