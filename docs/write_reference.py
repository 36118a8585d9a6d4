"""Writes the reference pages on settings, commands and examples from their sources."""

import argparse
import ast
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from baconian.cli.parser import build_parser
from baconian.config import algorithm_names
from baconian.config.template import TEMPLATE_FOLDER, load_template
from baconian.config.values import describe

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "docs" / "reference"
MARK = "<!-- Written by docs/write_reference.py. Change the source, and run that again. -->\n"
SETTINGS_HEAD = """# Settings

Every algorithm takes its own settings and those of [`run`](#run). `baconian list ALGORITHM` prints
them together. A setting that is marked *fixed* cannot change once the graph is built.
[Change settings](../how-to/change-settings.md) shows how to set them.
"""
COMMANDS_HEAD = """# Commands

`baconian COMMAND --help` prints the same text, and `baconian --version` prints the version. The
exit status is 2 for a mistake in the command, and 1 for a run that fails.
"""
EXAMPLES_HEAD = """# Examples

These programs are in the folder `examples/` of the repository.
"""
EXAMPLE_FOLDERS = {
    "training": "Train, compare and use agents",
    "environments": "Write or change an environment",
    "fixed_data": "Learn from fixed data",
    "models": "Learn a model, and plan",
    "from_parts": "Build an algorithm from its parts",
    "new_algorithms": "Write or extend an algorithm",
}


def code(value: Any) -> str:
    return f"`{json.dumps(value)}`"


def settings_of(name: str) -> Iterator[str]:
    template = load_template(name)
    base = json.loads((TEMPLATE_FOLDER / f"{name}.json").read_bytes()).get("extends")
    inherited = load_template(base).settings if base else {}
    rows, changes = [], []
    for key, schema in template.settings.items():
        if schema.get("description") != inherited.get(key, {}).get("description"):
            takes = describe(schema) + ("; fixed" if schema.get("fixed") else "")
            cells = (f"`{key}`", code(schema["default"]), takes, schema["description"])
            rows.append(f"| {' | '.join(cells)} |")
        elif schema["default"] != inherited[key]["default"]:
            changes.append(f"`{key}` {code(schema['default'])}")
    notes = [template.description]
    if base:
        notes.append(f"It takes the settings of [`{base}`](#{base}).")
    if dropped := [f"`{key}`" for key in inherited if key not in template.settings]:
        notes.append(f"It leaves out {', '.join(dropped)}.")
    if changes := changes + [f"`{key}` {code(value)}" for key, value in template.run.items()]:
        notes.append(f"Its own defaults are {', '.join(changes)}.")
    if template.sized_keys:
        notes.append(
            f"A run sizes {', '.join(f'`{k}`' for k in sorted(template.sized_keys))} by its task."
        )
    if template.tuned:
        notes.append(f"Tuned settings exist for {', '.join(template.tuned)}.")
    yield f"## {name}\n\n{' '.join(notes)}\n"
    if rows:
        yield "\n".join(["| Setting | Default | Takes | Meaning |", "|---|---|---|---|", *rows, ""])


def settings_page() -> Iterator[str]:
    yield SETTINGS_HEAD
    shared = sorted({path.stem for path in TEMPLATE_FOLDER.glob("*.json")} - {*algorithm_names()})
    for name in dict.fromkeys(["run", *algorithm_names(), *shared]):
        yield from settings_of(name)


def spelling(action: argparse.Action) -> str:
    """An argument as it is typed. Argparse's own text depends on the Python and the terminal."""
    value = action.metavar or "|".join(action.choices or ())
    words = f"{' '.join(action.option_strings)} {value}".strip()
    return f"{words}..." if action.nargs == "+" else words


def command(name: str, parser: argparse.ArgumentParser) -> Iterator[str]:
    actions = [action for action in parser._actions if action.dest != "help"]
    actions.sort(key=lambda action: bool(action.option_strings))
    usage = [f"baconian {name}", *(spelling(action) for action in actions if action.required)]
    usage += [f"[{spelling(action)}]" for action in actions if action.nargs == "?"]
    if any(action.option_strings and not action.required for action in actions):
        usage.append("[OPTIONS]")
    yield f"## {name}\n\n{parser.description}\n\n```text\n{' '.join(usage)}\n```\n"
    if described := [action for action in actions if action.help]:
        yield "| Argument | Meaning |\n|---|---|"
        for action in described:
            # A bar would end the table's cell.
            typed = " or ".join(f"`{part}`" for part in spelling(action).split("|"))
            yield f"| {typed} | {action.help} |"
        yield ""


def commands_page() -> Iterator[str]:
    yield COMMANDS_HEAD
    for action in build_parser()._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, parser in action.choices.items():
                yield from command(name, parser)


def examples_page() -> Iterator[str]:
    yield EXAMPLES_HEAD
    rows: dict[str, list[str]] = {folder: [] for folder in EXAMPLE_FOLDERS}
    for path in sorted((ROOT / "examples").rglob("*.py")):
        if docstring := ast.get_docstring(ast.parse(path.read_bytes())):
            if path.parent.name not in rows:
                raise SystemExit(f"{path} is in none of the folders of EXAMPLE_FOLDERS.")
            summary = docstring.splitlines()[0].removesuffix(" From this folder:")
            link = f"[`{path.name}`](../../{path.relative_to(ROOT).as_posix()})"
            rows[path.parent.name].append(f"| {link} | {summary} |")
    for folder, title in EXAMPLE_FOLDERS.items():
        yield f"## {title}\n\n| In `examples/{folder}/` | What it shows |\n|---|---|"
        yield from [*rows[folder], ""]


def pages() -> dict[Path, str]:
    parts = {"settings": settings_page(), "commands": commands_page(), "examples": examples_page()}
    return {FOLDER / f"{name}.md": "\n".join([MARK, *lines]) for name, lines in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
