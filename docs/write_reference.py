"""Writes settings.md from the templates."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from baconian.config import algorithm_names
from baconian.config.template import TEMPLATE_FOLDER, describe, load_template

PAGE = Path(__file__).with_name("settings.md")
HEAD = """# Settings

`python docs/write_settings.py` writes this page from `config_templates/`. Every algorithm also
takes the settings of [`run`](#run), and `baconian list ALGORITHM` prints all of one's together. A
fixed setting cannot change once the graph is built. [Training and evaluating](usage.md#settings)
says how to set them.
"""


def code(value: Any) -> str:
    return f"`{json.dumps(value)}`"


def section(name: str) -> Iterator[str]:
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


def page() -> str:
    shared = sorted({path.stem for path in TEMPLATE_FOLDER.glob("*.json")} - {*algorithm_names()})
    names = dict.fromkeys(["run", *algorithm_names(), *shared])
    return "\n".join([HEAD, *(part for name in names for part in section(name))])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
