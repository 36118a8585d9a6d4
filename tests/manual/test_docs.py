"""The manual's code runs, its commands parse, and its links and tables hold."""

import functools
import importlib
import inspect
import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

import baconian.experiment
from baconian.cli.parser import build_parser
from baconian.common import error
from baconian.config import algorithm_names
from baconian.config.spec import template_of
from baconian.config.template import load_template
from baconian.testing import MatchTarget
from helpers import QUICK, QUICK_REPLAY, TESTS

ROOT = TESTS.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
BENCHMARKS = "".join(page.read_text() for page in PAGES if page.parent.name == "benchmarks")
PACKAGES = [
    "algo",
    "algo.dynamics",
    "checking",
    "common",
    "config",
    "core",
    "envs",
    "experiment",
    "study",
    "testing",
    "tf",
]


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks_of(p, "python")], ids=lambda p: p.name)
def test_the_python_of_a_page_runs_in_order(page, monkeypatch):
    train = baconian.experiment.train

    def briefly(spec, env, steps=None, config=None, **options):
        return train(
            spec, env, 64, config={"xla": False, "eval_episodes": 1, **(config or {})}, **options
        )

    monkeypatch.setattr(baconian.experiment, "train", briefly)
    exec(compile("\n".join(blocks_of(page, "python")), page.name, "exec"), {"__name__": "page"})


def test_the_manuals_new_algorithm_learns_and_its_mistakes_are_named(monkeypatch):
    source = blocks_of(ROOT / "docs/how-to/add-an-algorithm.md", "python")[0]
    Path("softmax_q.py").write_text(source)
    Path("from_zero.py").write_text(source.replace("+ self.start", "+ 100"))
    Path("vague.py").write_text(source.replace('"dqn"', '"replay"'))
    monkeypatch.syspath_prepend(Path.cwd())
    config = {**QUICK_REPLAY, "batch_size": 32, "gamma": 0.0}
    task = functools.partial(MatchTarget, discrete=True)
    faster = {**config, "hidden_sizes": [32], "learning_rate": 0.01}
    with baconian.train("softmax_q:SoftmaxQ", task, 1500, config=faster, quiet=True) as agent:
        assert agent.evaluate(50).mean_return > 0.15 * MatchTarget.BLIND_RETURN
    for module, words in (("from_zero", "act of softmaxq gave a wrong"), ("vague", '"actions"')):
        with pytest.raises(error.UsageError, match=words):
            baconian.train(f"{module}:SoftmaxQ", task, 20, config=config, quiet=True)


def test_the_manuals_changed_loss_trains_and_its_learned_variable_is_saved(monkeypatch):
    blocks = blocks_of(ROOT / "docs/how-to/change-a-loss.md", "python")
    Path("changed.py").write_text("\n".join(blocks))
    monkeypatch.syspath_prepend(Path.cwd())
    actions = []
    for name in ("sac", "changed:GentleSAC"):
        with baconian.train(name, "Pendulum-v1", 64, config=QUICK_REPLAY, quiet=True) as agent:
            actions.append(agent.predict([1.0, 0.0, 0.0]))
    assert actions[0] != actions[1]
    with baconian.train("changed:PPOWithEta", "CartPole-v1", 64, config=QUICK, quiet=True) as agent:
        assert agent.algo.log_eta.name in [v.name for v in agent.algo.parameters("tf_var_list")]


def test_every_command_parses():
    lines = [
        line for page in PAGES for block in blocks_of(page, "sh") for line in block.splitlines()
    ]
    commands = [shlex.split(part) for line in lines for part in line.split("&&")]
    ours = [words[1:] for words in commands if words[:1] == ["baconian"]]
    assert len(ours) > 20
    for words in ours:
        arguments = build_parser().parse_args(words)
        if words[0] == "train" and arguments.spec in algorithm_names():
            template_of(arguments.spec).joined(load_template("run")).check(dict(arguments.set))


def test_every_link_leads_to_its_file_and_heading():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in slugs, (page, file, anchor)


@pytest.mark.parametrize("script", ["docs/write_reference.py", "docs/write_results.py"])
def test_a_written_page_is_as_its_sources_give_it(script):
    for page, text in runpy.run_path(str(ROOT / script))["pages"]().items():
        assert page.read_text() == text, f"Run python {script}"


def test_every_stored_summary_has_its_table():
    writer = runpy.run_path(str(ROOT / "docs/write_results.py"))
    shown = [found[2] for found in writer["TABLE"].finditer(BENCHMARKS)]
    assert sorted(shown) == sorted(path.stem for path in writer["SUMMARIES"].glob("*.json"))
    assert len(writer["SPEED_TABLE"].findall(BENCHMARKS)) == 1


def test_every_stored_summary_was_made_by_a_command_on_the_page():
    writer = runpy.run_path(str(ROOT / "docs/write_results.py"))
    for path in writer["SUMMARIES"].glob("*.json"):
        assert json.loads(path.read_text())["command"] in BENCHMARKS, path.name


def test_the_table_of_actions_is_as_the_templates_give_it():
    kinds, listed = ("bounded", "unbounded", "discrete", "multiple", "mixed"), {}
    page = ROOT / "docs/how-to/choose-an-algorithm.md"
    for row in re.findall(r"^\| `.*", page.read_text(), re.MULTILINE):
        names, *cells = row.split("|")[1:7]
        fits = {kind for kind, cell in zip(kinds, cells, strict=True) if cell.strip()}
        listed |= dict.fromkeys(re.findall("`(.*?)`", names), fits)
    assert listed == {name: set(load_template(name).actions) for name in algorithm_names()}


@pytest.mark.parametrize("package", PACKAGES)
def test_each_public_name_has_a_docstring_and_its_package_a_page(package):
    module = importlib.import_module(f"baconian.{package}")
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []
    # The page's first entry shows every public name but those of modules, which need their own.
    inner = [f".{name}" for name in module.__all__ if inspect.ismodule(getattr(module, name))]
    page = (ROOT / f"docs/reference/api/{package}.md").read_text()
    assert [name for name in ["", *inner] if f"::: {module.__name__}{name}\n" not in page] == []
