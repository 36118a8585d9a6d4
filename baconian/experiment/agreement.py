"""Holding a checkpoint to its run's `config.json`: people read that, but its manifest is obeyed."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from baconian._quarantine import runs_around
from baconian.common.error import CheckpointError
from baconian.common.importing import modules_named_in
from baconian.config.registry import class_reference_of
from baconian.config.spec import MODULES, Spec, read_spec_json, template_of
from baconian.core.blueprint import plain_argument
from baconian.core.run_folder import CHECKPOINTS, CONFIG, RunFolder
from baconian.tf.checkpoint import MANIFEST, Checkpoint

_Table = Mapping[str, Any]
_ABSENT = object()


def hold_to_config(checkpoint: Checkpoint) -> None:
    """Raises unless `checkpoint` says what its run's config says.

    Elsewhere in a run, `save` may have put any agent. Such a one may have its own settings, but no
    module that the runs around it do not show.
    """
    runs = [run for run in map(Path, runs_around(checkpoint.folder)) if (run / CONFIG).exists()]
    owners = [run for run in runs if _is_own(checkpoint, run)]
    for run in owners or runs:
        shown = read_spec_json(run / CONFIG)
        files = f"{run / CONFIG} and {checkpoint.folder / MANIFEST}"
        try:
            _forget_unshown_env(checkpoint, shown)
            faults = _differences(checkpoint, shown) if owners else []
            modules = _unshown_modules(checkpoint, shown)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise CheckpointError(f"{files} are not both as they were saved: {error!r}") from None
        if faults:
            raise CheckpointError(f"{files} disagree: {'; '.join(faults)}. {_way_on(run)}")
        if modules:
            raise CheckpointError(
                f"{files} disagree: only the checkpoint names the module {min(modules)!r}. If you "
                f'trust it, add it to the list "{MODULES}" in {CONFIG}.'
            )


def _is_own(checkpoint: Checkpoint, run: Path) -> bool:
    ends = (Path(os.path.abspath(checkpoint.folder)), checkpoint.folder.resolve())  # noqa: PTH100
    return any(end.parent == run / CHECKPOINTS and end.match("step-*") for end in ends)


def _way_on(run: Path) -> str:
    return (
        f"A run keeps its settings: if you trust the checkpoint's, put them back in {CONFIG}. "
        f"Then `{RunFolder(run).command('resume')} --steps N` sets a new total, and `baconian "
        "train` with `--init-from` and `--set KEY=VALUE` goes on under other settings."
    )


def _forget_unshown_env(checkpoint: Checkpoint, shown: _Table) -> None:
    """`resume --env module:Id` on a run with no id notes it in the manifest alone."""
    spec = checkpoint.info.get("spec", {})
    if shown["env"] is None and ":" in (spec.get("env") or ""):
        checkpoint.info = checkpoint.info | {"spec": spec | {"env": None}}


def _differences(checkpoint: Checkpoint, shown: _Table) -> list[str]:
    ours, theirs = Spec.from_json(shown), Spec.from_json(checkpoint.info["spec"])
    fields = ["algorithm", "steps", "seed", "origin"]
    if None not in (ours.env, theirs.env):  # Either may have been given one on resuming.
        fields.append("env")
    return (
        _compared({name: vars(ours)[name] for name in fields}, vars(theirs))
        or _compared(ours.config, theirs.config, ours.algorithm)
        or _built_otherwise(ours, checkpoint.blueprint)
    )


def _built_otherwise(spec: Spec, blueprint: _Table) -> list[str]:
    """The blueprint has a third copy of the class and settings, which is the one that is built."""
    if ":" in spec.algorithm:  # A script or a user's class may have passed on other settings.
        return []
    built_with = plain_argument(blueprint, "config_or_config_dict") or {}
    settings = {key: value for key, value in spec.config.items() if key in built_with}
    other_class = _compared({"class": class_reference_of(spec.algorithm)}, blueprint)
    return other_class or _compared(settings, built_with, spec.algorithm)


def _compared(shown: _Table, stored: _Table, algorithm: str | None = None) -> list[str]:
    """By the keys that both have. With `algorithm`, one that a file lacks has its default there."""
    faults = [_difference(key, shown[key], stored[key]) for key in shown if key in stored]
    # The defaults come second, as finding them imports the algorithm that the config names.
    if algorithm and shown.keys() != stored.keys() and not any(faults):
        defaults = template_of(algorithm).defaults()
        for key in sorted(shown.keys() ^ stored.keys()):
            default = defaults.get(key, _ABSENT)
            faults.append(_difference(key, shown.get(key, default), stored.get(key, default)))
    return [fault for fault in faults if fault]


def _difference(name: str, shown: Any, stored: Any) -> str | None:
    if shown == stored or _as_text(shown) == _as_text(stored):  # NaN equals itself only as text.
        return None
    return f"{name} is {_as_text(shown)} in {CONFIG}, and {_as_text(stored)} in the checkpoint"


def _as_text(value: Any) -> str:
    return "absent" if value is _ABSENT else json.dumps(value, sort_keys=True)


def _unshown_modules(checkpoint: Checkpoint, shown: _Table) -> set[str]:
    """Those that opening `checkpoint` would import, and that the config does not name."""
    spec, built = Spec.from_json(shown), checkpoint.blueprint
    if MODULES not in shown and _chooses_its_parts(spec):  # Release 1.0 did not list theirs.
        built = built["class"] if built and spec.origin == "script" else None
    allowed = {*modules_named_in(shown), *shown.get(MODULES, ()), *sys.modules}
    return modules_named_in([checkpoint.info.get("spec"), built]) - allowed


def _chooses_its_parts(spec: Spec) -> bool:
    """Whether a script or a class of the user's had a hand in building the algorithm."""
    return ":" in spec.algorithm or bool(modules_named_in(spec.algorithm_settings))
