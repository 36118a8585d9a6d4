"""Making a gymnasium environment from its id, with errors that say what to do."""

import contextlib
import dataclasses
import importlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    get_env_id,
    load_env_creator,
    parse_env_id,
)

from baconian.common.checks import suggestion
from baconian.common.error import EnvNotExistedError, InappropriateParameterSetting
from baconian.common.importing import import_extra, import_module, missing_extra
from baconian.common.quiet import hushed
from baconian.envs.robotics import mend_joint_types

_EXTRAS = {"gymnasium.envs.mujoco": "mujoco", "gymnasium.envs.box2d": "box2d"}
_SUITES = {
    r"ALE/.*|\w+NoFrameskip-v\d": ("ale_py", "atari"),
    r"dm_control/.*": ("shimmy.dm_control_compatibility", "dm-control"),
    r"\w+BulletEnv-v\d": ("pybullet_envs_gymnasium", "bullet"),
    r"(Fetch|Hand(Reach|Manipulate)|AdroitHand|(Ant|Point)Maze_|FrankaKitchen)\w*-v\d": (
        "gymnasium_robotics",
        "robotics",
    ),
}
"""For ids that a package registers as it is imported: that package, and its extra."""
_STOCK_PACKAGES = (
    "gymnasium.",
    "ale_py.",
    "envpool.",
    "baconian.testing.",
    "baconian.envs.tensor.",
)


def make_gymnasium(
    env_id: str, kwargs: Mapping[str, Any] | None = None, num_envs: int | None = None
) -> Any:
    """The environment `Id-v0`, or `module:Id-v0` if importing `module` registers it.

    With `num_envs`, it is a batch from the id's own vector entry point.
    """
    spec, plain_id = _registered(env_id), env_id.rpartition(":")[2]
    if newer := _replacement_for(plain_id):
        raise EnvNotExistedError(f"The environment {plain_id} is retired. Use {newer}.")
    if spec is None:
        raise EnvNotExistedError(
            f"Unknown environment {plain_id!r}.{_nearest_id(env_id)} "
            "For one that your own module registers, give module:Id-v0."
        )
    if num_envs and spec.vector_entry_point is None:
        raise InappropriateParameterSetting(
            f'{plain_id} has no vector entry point. Set vectorization to "python" or "envpool".'
        )
    try:
        if str(spec.entry_point).startswith("gymnasium_robotics."):
            mend_joint_types()
        if num_envs:
            # ALE's batches would clip the rewards, which its single environments do not.
            own: dict[str, Any] = (
                {"reward_clipping": False} if "ale_py" in str(spec.vector_entry_point) else {}
            )
            return gymnasium.make_vec(
                plain_id, num_envs, "vector_entry_point", **own | {**(kwargs or {})}
            )
        # Its checker repeats ours, and warns of much that we accept.
        options = {"disable_env_checker": True, **(kwargs or {})}
        with _without_notes_on_stock_models(spec, options):
            return gymnasium.make(plain_id, **options)
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        entry_point = str(spec.entry_point)
        for package, extra in _EXTRAS.items():
            if entry_point.startswith(package):
                raise missing_extra(plain_id, extra, EnvNotExistedError) from error
        raise EnvNotExistedError(f"{plain_id} needs a missing package: {error}") from error
    except (TypeError, ValueError, AssertionError, OSError, gymnasium.error.Error) as error:
        if not kwargs:
            raise
        reason = str(error).partition(" was raised from the environment creator")[0]
        raise InappropriateParameterSetting(f"{plain_id} cannot take {kwargs}: {reason}") from error


def make_envpool(env_id: str, num_envs: int, seed: int, kwargs: Mapping[str, Any]) -> Any:
    with hushed():
        envpool = import_extra("envpool", "envpool", 'vectorization "envpool"')
        if env_id not in (known := envpool.list_all_envs()):
            raise EnvNotExistedError(f"EnvPool has no task {env_id!r}.{suggestion(env_id, known)}")
        try:
            pool = envpool.make(env_id, "gymnasium", num_envs=num_envs, seed=seed, **kwargs)
        except (TypeError, ValueError, AssertionError) as error:
            raise InappropriateParameterSetting(
                f"{env_id} cannot take {kwargs}: {error}"
            ) from error
        _ = pool.observation_space, pool.action_space  # Making these warns of their precision.
    return pool


@contextlib.contextmanager
def _without_notes_on_stock_models(spec: EnvSpec, options: Mapping[str, Any]) -> Iterator[None]:
    """MuJoCo prints what is outdated in gymnasium's model files, and logs it to a file."""
    with contextlib.ExitStack() as stack:
        if str(spec.entry_point).startswith("gymnasium.envs.mujoco") and "xml_file" not in options:
            mujoco = importlib.import_module("mujoco")
            stack.callback(mujoco.set_mju_user_warning, mujoco.get_mju_user_warning())
            mujoco.set_mju_user_warning(lambda message: None)
        yield


def _registered(env_id: str) -> EnvSpec | None:
    module, _, plain_id = env_id.rpartition(":")
    if module:
        import_module(module)
    if plain_id not in gymnasium.registry:
        _import_suite_of(plain_id)
    return gymnasium.registry.get(plain_id)


def _nearest_id(env_id: str) -> str:
    """The suggestion keeps the user's `module:`, unless it is one of gymnasium's own ids."""
    module, colon, plain_id = env_id.rpartition(":")

    def in_full(known: str) -> str:
        is_own = str(gymnasium.registry[known].entry_point).startswith("gymnasium.")
        return known if is_own else module + colon + known

    return suggestion(plain_id, gymnasium.registry, in_full)


def _import_suite_of(env_id: str) -> None:
    for pattern, (module, extra) in _SUITES.items():
        if re.fullmatch(pattern, env_id):
            try:
                with hushed():
                    importlib.import_module(module)
            except ImportError as error:
                raise missing_extra(env_id, extra, EnvNotExistedError) from error


def _replacement_for(env_id: str) -> str | None:
    """The id to use in place of one that gymnasium can no longer make, else None."""
    try:
        namespace, name, version = parse_env_id(env_id)
    except gymnasium.error.Error:
        return None
    newest = find_highest_version(namespace, name)
    if version is None or newest is None or version >= newest:
        return None
    spec = gymnasium.registry.get(env_id)
    # Retired MuJoCo ids stay registered, with one of gymnasium's own functions that only raises.
    is_stub = spec and getattr(spec.entry_point, "__module__", "") == "gymnasium.envs"
    return get_env_id(namespace, name, newest) if spec is None or is_stub else None


def portable_registration(env_id: str | None) -> EnvSpec | None:
    """For another machine, which lacks what a script has registered, and the script itself."""
    spec = gymnasium.registry.get(env_id or "")
    if spec is not None and str(spec.entry_point).startswith("__main__:"):
        creator: Any = load_env_creator(str(spec.entry_point))
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def is_stock_module(name: str) -> bool:
    """Whether its environments are known to be independent, and decided by their seeds."""
    return name.startswith(_STOCK_PACKAGES)


def is_stock_id(env_id: str) -> bool:
    spec = _registered(env_id)
    if spec is None or spec.additional_wrappers:
        return False
    entry = spec.entry_point
    return is_stock_module(entry if isinstance(entry, str) else getattr(entry, "__module__", ""))


def lookalike_id(env: gymnasium.Env[Any, Any]) -> str | None:
    """The id that made `env`, unless arguments or wrappers differ. It may have changed since."""
    spec = env.spec
    plain = gymnasium.registry.get(spec.id) if spec else None
    if spec is None or plain is None or spec.additional_wrappers != plain.additional_wrappers:
        return None
    is_plain = spec.max_episode_steps == plain.max_episode_steps and _task(spec) == _task(plain)
    return spec.id if is_plain else None


def _task(spec: EnvSpec) -> str:
    return repr(sorted(item for item in spec.kwargs.items() if item[0] != "render_mode"))
