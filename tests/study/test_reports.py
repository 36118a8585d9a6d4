"""Tables, plots and reports, of run folders that are written by hand."""

import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import baconian
from baconian.cli import main
from baconian.config.spec import resolve_spec
from baconian.core.run_warnings import keep_warning
from baconian.experiment.training_folder import TrainingFolder
from baconian.study import plot
from baconian.study.records import RunRecord
from baconian.study.report import write_report
from baconian.study.suite import Label, Suite

HOSTILE = '<script>alert(1)</script> | $x_$ *b* [a](b) "\n\x1b[2J'


def write_run(path, returns, seed=0, env="CartPole-v1", label=None, pace=1, **config):
    """It is evaluated every 100 steps, and has no finished episode."""
    folder = TrainingFolder(path)
    folder.create(resolve_spec("ppo", env, 100 * len(returns) or 1, seed, config), "cpu")
    folder.update_status(status="finished")
    rows = [f"{100 * i},{pace * i},,{value}\n" for i, value in enumerate(returns, 1)]
    (folder.path / "progress.csv").write_text(
        "step,seconds,train_return,eval_return\n" + "".join(rows)
    )
    if label:
        results = {"step": 100 * len(returns), "returns": [0]}
        best, last = (results | {"mean_return": x} for x in (max(returns), returns[-1]))
        outcome = {"best": best, "last": last, "random_return": 10, "machine": "a machine"}
        RunRecord(folder.path).note(label, outcome=outcome)


def test_seeds_are_grouped_and_other_settings_are_told_apart():
    write_run("all/a [1] é", [1, 5, 3])
    write_run("all/deeper/b", [2, 7, 7], seed=1, log_every=7)
    write_run("all/c", [9], gamma=0.5)
    write_run("all/d", [4], seed=1)
    with Path("all/c/progress.csv").open("a") as running:
        running.write("200,2,,1")
    tables = baconian.results("all")
    assert tables.summary[["name", "runs", "mean", "last_mean"]].to_numpy().tolist() == [
        ["ppo gamma=0.99", 2, 6, 5],
        ["ppo gamma=0.5", 1, 9, 9],
        ["ppo gamma=0.99", 1, 4, 4],
    ]
    assert tables.progress.groupby("seed")["step"].sum().tolist() == [700, 700]
    assert tables.episodes.empty
    assert tables.aggregate.empty


def test_a_repeated_run_counts_once_and_one_without_evaluations_has_no_return():
    for name, seed, returns in (("a", 0, [1, 2]), ("again", 0, [1, 2]), ("b", 1, [7, 8])):
        write_run(f"all/{name}", returns, seed)
    write_run("all/unjudged", ["", ""], seed=2)
    (row,) = baconian.results("all").summary.to_dict("records")
    assert (row["runs"], row["mean"], row["mean_low"], row["mean_high"]) == (3, 5, 2, 8)
    assert plot("all").axes[0].lines[0].get_ydata().tolist() == [4, 5]

    for name, episodes in (("a", "9,9,9\n"), ("again", "8,8,8\n")):
        Path("all", name, "episodes.csv").write_text(f"step,return,length\n{episodes}")
    assert len(baconian.results("all").runs) == 4


def test_seeds_that_were_evaluated_at_other_steps_share_a_curve_and_a_clock():
    for seed, (pace, steps) in enumerate([(1, [100, 230, 300]), (3, [140, 200, 310])]):
        write_run(f"all/{seed}", [0, 0, 0], seed)
        rows = "".join(f"{step},{pace * step / 100},,{step + 10 * seed}\n" for step in steps)
        Path(f"all/{seed}/progress.csv").write_text(
            f"step,seconds,train_return,eval_return\n{rows}"
        )
    by_steps, by_time = (
        [x for x in axes.lines if x.get_linestyle() == "-"] for axes in plot("all").axes
    )
    steps = np.array([140, 200, 230, 300])
    np.testing.assert_allclose(by_steps[0].get_xydata().T, [steps, steps + 5])
    np.testing.assert_allclose(by_time[0].get_xydata().T, [steps / 50, steps + 5], rtol=0.01)


def test_a_runs_own_scores_from_cut_episodes_say_so_and_another_eval_env_is_another_task():
    write_run("all/cut", [0, 0, 0])
    Path("all/cut/progress.csv").write_text(
        "step,seconds,train_return,eval_return,eval_cut_episodes\n100,1,,9,2\n150,2,,,\n300,3,,4,\n"
    )
    write_run("all/elsewhere", [1, 2, 3], seed=1, eval_env="CartPole-v0")
    summary = baconian.results("all").summary
    assert summary[["mean", "cut_episodes", "last_cut_episodes"]].to_numpy().tolist() == [
        [9, 2, 0],
        [3, 0, 0],
    ]
    legends = [axes.get_legend().get_texts()[0].get_text() for axes in plot("all").axes[1::2]]
    assert legends == ["ppo (1 run, with cut episodes)", "ppo (1 run)"]


def test_seeds_share_a_clock_and_a_name_keeps_its_colour():
    write_run("all/a", [0, 2], gamma=0.5)
    write_run("all/b", [1, 1])
    write_run("all/c", [3, 5], seed=1, pace=3)
    for name, env in (("d", "Acrobot-v1"), ("e", "CartPole-v1")):
        write_run(f"all/{name}", [1, 2], env=env, label=Label("mine", env))
    _, by_time, elsewhere, _ = plot("all").axes
    _, seeds, mine = by_time.lines
    assert seeds.get_xydata().tolist() == [[2, 2], [4, 3]]
    assert elsewhere.lines[0].get_color() == mine.get_color() != seeds.get_color()


def test_runs_of_unequal_length_or_with_nothing_logged_are_drawn():
    write_run("all/a", [0, 2, 4, 6])
    write_run("all/b", [2, 6], seed=1)
    write_run("all/c", [], env="Pendulum-v1")
    write_run("all/d", [3], env="Acrobot-v1")
    by_steps, by_time, empty, _, point, _ = plot("all", out="figures/all.svg").axes
    whole, rest = by_steps.lines
    assert (whole.get_xydata().tolist(), whole.get_linestyle()) == ([[100, 1], [200, 4]], "-")
    assert (rest.get_ydata().tolist(), rest.get_linestyle()) == ([2, 4, 6], "--")
    assert by_time.lines[0].get_xdata().tolist() == [1, 2]
    assert [text.get_text() for text in empty.texts] == ["Nothing logged yet"]
    assert point.lines[0].get_marker() == "o"
    assert Path("figures/all.svg").read_text().count("<svg") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nowhere", "nowhere is no run folder"),
        ("run --out curves.docx", "must end in .png"),
        ("run --metric eval_retrun", "Did you mean 'eval_return'"),
    ],
)
def test_a_plot_names_a_mistake(arguments, words, capsys):
    write_run("run", [1])
    assert main(["plot", *arguments.split()]) == 2
    assert words in capsys.readouterr().err


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_a_report_scores_across_tasks_and_keeps_names_as_text():
    labels = Label(HOSTILE, HOSTILE, 100, 110, HOSTILE), Label(HOSTILE, "second", 30)
    for seed, returns in enumerate([(35, 20), (85, 50)]):
        for label, value in zip(labels, returns, strict=True):
            write_run(f"out/{value}", [value, 0], seed, label=label)
    write_report(baconian.results("out"), Suite(HOSTILE, HOSTILE, []), Path("out"))

    stored = json.loads(Path("out/results.json").read_text(), parse_constant=pytest.fail)
    (across,) = stored["aggregate"]
    # The scores are 0.25 and 0.75 by the published return, and 0.5 and 2 by the target.
    figures = [across[key] for key in ("mean", "mean_low", "mean_high", "iqm")]
    np.testing.assert_allclose(figures, [0.875, 0.375, 1.375, 0.625])
    assert stored["hardware"] == ["a machine, on cpu"]

    page = Page(Path("out/report.html").read_text())
    assert not page.tags & {"script", "link", "a"}
    assert [source[:19] for source in page.sources] == ["data:image/svg+xml;"] * 2
    assert {HOSTILE.replace("\n\x1b", r"\n\x1b"), "100, missed", "30", "110 [1]"} <= {*page.texts}
    markdown = Path("out/report.md").read_text()
    assert "<script" not in markdown
    assert r"&lt;/script&gt; \| \$x\_\$ \*b\* \[a\](b)" in markdown


def test_a_report_marks_the_scores_of_cut_episodes_and_shows_warnings_as_text():
    for seed, value in enumerate((200, 400)):
        write_run(f"out/{seed}", [value, 100], seed, label=Label("mine", "task"))
        keep_warning(Path(f"out/{seed}"), HOSTILE)
    record = RunRecord(Path("out/1"))
    record.notes["outcome"]["best"]["cut_episodes"] = 1
    record.note(record.label)
    write_report(baconian.results("out"), Suite("mine", "Mine", []), Path("out"))

    page = Page(Path("out/report.html").read_text())
    assert {"200 / 400*", "300* (200 to 400)", "100", "0, 1"} <= {*page.texts}
    assert HOSTILE.replace("\n\x1b", r"\n\x1b") in page.texts
    markdown = Path("out/report.md").read_text()
    assert r"\* It rests on episodes that were cut" in markdown
    assert "| mine | task | 0, 1 | &lt;script&gt;" in markdown
    runs = json.loads(Path("out/results.json").read_text())["runs"]
    assert [(run["cut_episodes"], run["warnings"]) for run in runs] == [
        (n, [HOSTILE]) for n in (0, 1)
    ]
