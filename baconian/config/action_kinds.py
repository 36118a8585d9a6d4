"""Which algorithms fit a task's spaces."""

from baconian.common.error import InappropriateParameterSetting, UnsupportedSpaceError
from baconian.common.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple
from baconian.config.registry import algorithm_names
from baconian.config.template import load_template

_WORDS = {
    "bounded": "a floating-point Box with finite bounds",
    "unbounded": "a floating-point Box without",
    "discrete": "Discrete",
    "multiple": "MultiDiscrete or MultiBinary",
    "mixed": "a Dict or Tuple of those",
}


def kind_of(space: Space) -> str | None:
    if isinstance(space, Box) and space.item_dtype.kind == "f":
        return "bounded" if space.is_bounded_at.all() else "unbounded"
    if isinstance(space, Discrete):
        return "discrete"
    if isinstance(space, Dict | Tuple):
        return "mixed" if space.leaves and all(map(kind_of, space.leaves)) else None
    return "multiple" if isinstance(space, MultiDiscrete | MultiBinary) else None


def algorithms_for(
    actions: Space, observations: Space | None = None, need_data: bool = False
) -> list[str]:
    """Those that take steps, or else those that `need_data`. A model must see a Box of floats."""
    suits_models = observations is None or kind_of(observations) in ("bounded", "unbounded")
    templates = {name: load_template(name) for name in algorithm_names()}
    return [
        name
        for name, template in templates.items()
        if kind_of(actions) in template.actions
        and (suits_models or "model" not in template.settings)
        and ("train_every" in template.constants) == need_data
    ]


def what_fits(space: Space) -> str:
    """A sentence that names the algorithms for the actions of `space`, or says how to get some."""
    if names := algorithms_for(space):
        fixed = algorithms_for(space, need_data=True)
        return f"These algorithms fit: {', '.join(names)}. On fixed data: {', '.join(fixed)}."
    return (
        "Wrap the environment so that its actions are a floating-point Box, Discrete, "
        "MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
    )


def check_action_space(algorithm: str, kinds: tuple[str, ...], space: Space) -> None:
    if not kinds or not _WORDS.keys() >= set(kinds):
        raise InappropriateParameterSetting(
            f'The template of {algorithm} must list under "actions" some of {", ".join(_WORDS)}; '
            f"it has {list(kinds)}."
        )
    if kind_of(space) not in kinds:
        needed = ", or ".join(_WORDS[kind] for kind in kinds)
        raise UnsupportedSpaceError(
            f"{algorithm} does not support the action space {space}: it needs {needed}. "
            f"{what_fits(space)}"
        )
