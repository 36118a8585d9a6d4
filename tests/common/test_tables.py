import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from baconian.common import Recording, error, load_episodes, memory
from baconian.core import EnvSpec

CLEAN = """\
episode,obs_0,obs_1,action,reward,terminated
a,0.5,-1.25,0.25,1,0
a,1.5,2000.5,-0.75,2,1
b,2.5,3.125,0.5,3,0
b,3.5,4,0.75,4,0
b,4.5,5,,,0
"""
HEADER, *ROWS = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def text(*lines):
    return "\n".join(lines) + "\n"


def frame():
    return pd.read_csv(io.StringIO(CLEAN))


def saved(content, name="log.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def steps_in(source, columns=None, **settings):
    recording = Recording(source, columns)
    return recording.steps(EnvSpec(*recording.spaces(**settings)))


def assert_is_clean(source, columns=None):
    steps = steps_in(source, columns)
    assert steps.state_set.tolist() == [[0.5, -1.25], [1.5, 2000.5], [2.5, 3.125], [3.5, 4]]
    assert steps.new_state_set.tolist() == [[1.5, 2000.5], [1.5, 2000.5], [3.5, 4], [4.5, 5]]
    assert steps.action_set.tolist() == [[0.25], [-0.75], [0.5], [0.75]]
    assert steps.reward_set.tolist() == [1, 2, 3, 4]
    assert steps.terminated_set.tolist() == [0, 1, 0, 0]
    assert steps.truncated_set.tolist() == [0, 0, 0, 1]
    assert steps.start_set.tolist() == [1, 0, 1, 0]


def with_column(name, *cells):
    return text(*map(",".join, zip([HEADER, *ROWS], [name, *cells], strict=True)))


def table(**columns):
    count = len(next(iter(columns.values())))
    usual = {"obs": np.arange(count), "action": 0.5, "reward": 1.0}
    return pd.DataFrame(usual | columns)


def npz(name, observations, actions):
    ends = np.ones(len(actions), bool)
    flags = {"terminations": ends, "truncations": ~ends, "rewards": ends * 1.0}
    np.savez(
        name, observations=observations, next_observations=observations, actions=actions, **flags
    )
    return name


AS_SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "Excel's hint": "sep=;\r\n" + GERMAN.replace("\n", "\r\n"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": GERMAN.replace("a;", "Frühschicht;").encode("cp1252"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "title": text('"Observed rewards,\nby episode"', "", "Episode,7", CLEAN),
    "empty rows": text(HEADER, "", ROWS[0], ",,,,,", "  ", ",,", *ROWS[1:], ""),
    "quoted": re.sub(r"[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "blanks": CLEAN.replace(",", " , "),
    "separator after each row": text(HEADER, *(f"{row}," for row in ROWS)),
    "separator after the header": text(f"{HEADER},", *ROWS),
    "names": text("Episode ID,Observation 9,OBS[10],Actions,Reward (EUR),Terminal", *ROWS),
    "words": CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",True\n").replace(",,", ",NA,"),
    "only what is true": CLEAN.replace(",0\n", ",\n"),
    "interleaved": text(HEADER, *(ROWS[at] for at in (0, 2, 3, 1, 4))),
    "thousands": CLEAN.replace("2000.5", '"2,000.5"').replace("-", "\u2212"),
    "thousands with decimal commas": GERMAN.replace("2000,5", "2.000,5"),
    "name used again": CLEAN.replace("b,", "a,"),
    "date": with_column("Date", *["1.2.2024"] * 5),
    "remarks": with_column("Observer", "Ann", '"Bo,\nCy"', "", "Di", "Ed"),
    "index": frame().to_csv(),
    "reversed": frame().iloc[:, ::-1].to_csv(index=False),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it_gives_the_same_steps(form):
    assert_is_clean(saved(AS_SAVED[form], "LOG.TXT"))


def test_parquet_and_data_frames_give_the_same_steps_and_stay_unchanged():
    lists = frame().assign(obs_0=lambda x: list(x[["obs_0", "obs_1"]].to_numpy()))
    forms = [
        frame(),
        frame().convert_dtypes().astype({"episode": "category", "terminated": "boolean"}),
        frame().set_index("episode").assign(when=pd.Timestamp(0), action_name="open"),
        lists.drop(columns="obs_1"),
    ]
    for form in forms:
        before = form.copy()
        assert_is_clean(form)
        pd.testing.assert_frame_equal(form, before)
        form.to_parquet("log.Parquet")
        assert_is_clean("log.Parquet")
    assert_is_clean(frame().assign(reward=[1, "2", 3.0, "4,0", None], extra=[{}, 1, (), 2, 3]))


def test_other_names_are_mapped_in_the_order_given():
    header = "Anlage;Température;Druck;Ventil;Gewinn;done"
    saved(text("Prüfstand 3", header, *GERMAN.splitlines()[1:]).encode("cp1252"))
    names = {"episode": "anlage", "Action": "Ventil", "reward": ["GEWINN"], "terminated": "done"}
    assert_is_clean("log.csv", names | {"obs": ["Température", "Druck"]})
    swapped = steps_in("log.csv", names | {"obs": ["Druck", "Température"]})
    assert swapped.state_set[0].tolist() == [-1.25, 0.5]
    by_two = table(site=["x", "x", "y", "y", "y", "y"], day=[1, 1, 1, 1, 2, 2])
    assert steps_in(by_two, {"episode": ["site", "day"]}).state_set.tolist() == [[0], [2], [4]]


def test_the_notes_say_what_became_of_each_column_and_row():
    rows = [f"{row},Ann,9" for row in (*ROWS[:2], ROWS[0], *ROWS[2:], ROWS[0].replace("a", "A"))]
    saved(text("Log", f"{HEADER},observer,\x1b[0m", rows[0], "", *rows[1:]))
    assert Recording("log.csv").notes == [
        "Observations, in this order: obs_0, obs_1.",
        "Actions, in this order: action.",
        "Ignored 1 row above the header.",
        r"Ignored columns: \x1b[0m.",
        "Ignored, as they hold text: observer.",
        "Skipped 1 empty row.",
        "'a' and 'A' count as two episodes.",
        "Used only as the last state of an episode: row 9.",
        "Left out, as no other row is of the same episode: row 6 and 1 more.",
        "Starting a new episode under the name of one that ended: row 6.",
    ]
    interleaved = Recording(saved(AS_SAVED["interleaved"]))
    assert interleaved.notes[-1].endswith("after rows of others: row 5 and 1 more.")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it has no rows"),
        (HEADER, "it has no rows"),
        (text(HEADER, ROWS[0]), "it has no steps"),
        (
            CLEAN.replace("reward", "gain"),
            'for reward. Name yours in data_columns, as in {"reward"',
        ),
        (text("Log", "x;y;z", "1;2;3"), "Its columns are x, y, z"),
        (CLEAN.replace("obs_1", "Obs 0"), "columns 2 ('obs_0') and 3 ('Obs 0') both stand for"),
        (
            CLEAN.replace("terminated", "Done"),
            "column 'Done' may mark episodes that ended for good",
        ),
        (CLEAN.replace("3.125", ""), "row 4, column 'obs_1', the value is missing"),
        (CLEAN.replace("0.5,3,", ",,"), "row 4, column 'action', the value is missing"),
        (CLEAN.replace("2,1\n", "n/a,1\n"), "row 3, column 'reward', the value is missing"),
        (CLEAN.replace("3,0\n", "3,\n"), "row 4, column 'terminated', the value is missing"),
        (CLEAN.replace("b,3.5", ",3.5"), "row 5, column 'episode', the value is missing"),
        (CLEAN.replace("3,0\n", "3,2\n"), "row 4, column 'terminated', 2.0 is not true or false"),
        (CLEAN.replace("3.125", "inf"), "row 4, column 'obs_1', inf is not a finite"),
        (CLEAN.replace("3.125", "3\x1b kg"), r"row 4, column 'obs_1', '3\x1b kg' is not a number"),
        (
            text('"A\nB"', HEADER, " ", "", ROWS[0], ",", "a,x,1,1,1,0"),
            "row 7, column 'obs_0', 'x'",
        ),
        (text('"A\nB"', HEADER, " ", ROWS[0], "a,1,1,1,0"), "row 5 has 5 cells, not 6"),
        (CLEAN.replace("3.125", "3,125"), "row 4 has 7 cells, not 6. A cell with a comma"),
        (CLEAN.replace("3.125", '"3,125"'), "row 4, column 'obs_1', '3,125' may have a decimal"),
        (GERMAN.replace("3,125", "3.125"), "row 4, column 'obs_1', '3.125' may have a decimal"),
        (text("obs\taction\treward", "1,234\t0\t1", "5\t1\t1"), "'1,234' may have a decimal"),
        (text("obs;action;reward", "1.234;0;1", "5;1;1"), "'1.234' may have a decimal"),
        (CLEAN + "Total,12.5,2011.375,0.75,10,1\n", "row 7 is marked 'Total'"),
        (with_column("note", "", "", '"so', "", ""), "row 4, column 'note', an open quote"),
        (
            with_column("obs_mode", "on", "1", "2", "3", "4"),
            "row 2, column 'obs_mode', 'on' is not",
        ),
        (with_column("obs_2", *"abcde"), "row 2, column 'obs_2', 'a' is not a number"),
        (text("obs,action,reward", "1,up,1", "2,down,1"), "row 2, column 'action', 'up' is not"),
        (with_column("next_obs_0", *"12345"), "column 'obs_1' has no partner among next_obs_0"),
    ],
    ids=lambda value: value[-30:],
)
def test_what_is_missing_or_ambiguous_is_refused_with_its_place(content, message):
    with pytest.raises(error.DataError, match=f"log.csv is refused: .*{re.escape(message)}"):
        Recording(saved(content))


def test_what_is_no_table_is_explained():
    for source, columns, message in [
        (saved(CLEAN, "log.parquet"), None, "log.parquet is refused: it cannot be read"),
        (saved(bytes(range(256)), "bytes.csv"), None, "bytes.csv is refused: it"),
        (saved(CLEAN, "log.xlsx"), None, "Save its sheet as CSV"),
        ("absent.csv", None, "no data file absent.csv"),
        ({"obs": [1]}, None, "not dict"),
        ([], None, "list of data is empty"),
        (frame(), {"obs_0": "obs"}, "data_columns has the key 'obs_0'"),
        (frame(), {"reward": ["obs_0", "obs_1"]}, "reward cannot be 2 columns"),
        (frame(), {"reward": "rewrd"}, "no column 'rewrd', which .* Did you mean 'reward'"),
        (frame()[2:].assign(obs_1=None), None, r"row 0 \(index 2\), column 'obs_1'"),
        (table(obs=[[1, 2], [3], [4, 5]]), None, "row 1, column 'obs', the list has 1 items, not"),
    ]:
        with pytest.raises(error.UsageError, match=message):
            Recording(source, columns)


def test_rows_and_marks_are_tracked_through_a_file_of_many_blocks():
    rows = [f"{at};1,250;1;{'é' * 200}" for at in range(6000)]
    top = ["obs;action;reward;note", " ", *rows[:3000], ";", *rows[3000:]]
    assert set(steps_in(saved(text(*top))).action_set.flat) == {1.25}
    exact = EnvSpec(spaces.Box(0, 1, (1,), np.float64), spaces.Box(0, 2, (1,)))
    later = load_episodes(saved(text(*top, "0,1;0;0;")), exact).new_state_set
    assert later.ravel().tolist() == [*range(1, 6000), 0.1]
    with pytest.raises(error.DataError, match="row 6004, column 'reward', '-' is not a number"):
        Recording(saved(text(*top, "0;0;-;")))
    with pytest.raises(error.DataError, match="row 3, column 'action', '1,250' may have"):
        Recording(saved(text(*top, "0.5;0;0;")))


def test_a_final_state_in_a_row_of_its_own_serves_as_the_successor():
    log = table(
        action=[1, None, 1, None, 1, None, 1, 1, 1, 1],
        reward=[1, None, 2, None, 3, None, 4, 5, 6, 7],
        terminated=[1, 0, 0, 1, 0, 0, 0, 0, 0, 0],
        truncated=[0, 0, 0, 0, 1, 0, 0, 1, 0, 0],
    )
    steps = steps_in(log)
    assert steps.reward_set.tolist() == [1, 2, 3, 4, 6]
    assert steps.new_state_set.ravel().tolist() == [1, 3, 5, 7, 9]
    assert steps.terminated_set.tolist() == [1, 1, 0, 0, 0]
    assert steps.done_set.all()


def test_next_observations_pair_by_name_and_a_jump_cuts_the_episode():
    columns = {"obs_10": [1, 2, 7, 8], "obs_9": 0, "Next Obs 9": [0, 0, 0, None]}
    log = table(**columns, obs_10_next=[2, 3, 8, None], terminated=[0, 0, 0, 1]).drop(columns="obs")
    steps = steps_in(log)
    assert steps.new_state_set.tolist() == [[0, 2], [0, 3], [0, 8], [0, 8]]
    assert steps.truncated_set.tolist() == [0, 1, 0, 0]
    assert Recording(log).notes[-1].endswith("not the obs of the following row: row 1.")
    assert len(steps_in(log.assign(terminated=0))) == 3
    with pytest.raises(error.DataError, match="row 1, column 'obs_10_next', the value is missing"):
        Recording(log.assign(obs_10_next=[2, None, 8, None]))


@pytest.mark.parametrize(
    ("actions", "setting", "space"),
    [
        ([1.0, 3, 2], None, spaces.Discrete(3, start=1)),
        ([[0, -1], [1, 0], [0, 1]], None, spaces.MultiDiscrete([2, 3], start=[0, -1])),
        ([0, 50, 100], None, spaces.Box(0, 100, (1,))),
        ([1e30, 1e30], None, spaces.Box(1e30, 1e30, (1,))),
        (list(range(30)), None, spaces.Box(0, 29, (1,))),
        ([[0, 0.1], [1, 0.3]], None, spaces.Box(*np.float32([[0, 0.1], [1, 0.3]]))),
        ([1, 3], "Discrete", spaces.Discrete(3, start=1)),
        ([0, 1], "continuous", spaces.Box(0, 1, (1,))),
        ([0, 1], 4, spaces.Discrete(4)),
        ([[0, 1], [1, 2]], [-1, [1, 2]], spaces.Box(*np.float32([[-1, -1], [1, 2]]))),
    ],
)
def test_the_action_space_covers_the_steps_or_is_as_stated(actions, setting, space):
    never_answered = (np.array(actions[0]) + 1000).tolist()
    recording = Recording(table(action=[*actions, never_answered]))
    found = recording.spaces(actions=setting)
    assert found[1] == space
    assert len(recording.steps(EnvSpec(*found))) == len(actions)


def test_observations_are_floats_that_keep_their_differences_or_stated_choices():
    assert Recording(frame()).spaces()[0] == spaces.Box(-np.inf, np.inf, (2,))
    timed = table(obs=1.7e9 + np.arange(4))
    assert np.diff(steps_in(timed).state_set.ravel()).tolist() == [1, 1]
    with pytest.raises(error.DataError, match=r"column 'obs' is near 1700000000\.0 .* float32"):
        load_episodes(timed, EnvSpec(spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(0, 1, (1,))))
    assert Recording(table(obs=[0, 1])).spaces(5)[0] == spaces.Discrete(5)
    pairs = Recording(table(obs=[[0, 1], [1, 2]]))
    assert pairs.spaces([2, 3])[0] == spaces.MultiDiscrete([2, 3])


@pytest.mark.parametrize(
    "settings",
    [{"observations": x} for x in (0, 2.5, [2], "many")]
    + [{"actions": x} for x in (0, True, "box", [1], [1, 0], [0, [1, 2]], [0, "1"], [0, np.inf])],
    ids=str,
)
def test_a_bad_setting_for_a_space_is_named(settings):
    with pytest.raises(error.InappropriateParameterSetting, match=f"data_{next(iter(settings))}"):
        Recording(frame()).spaces(**settings)


def test_masks_fix_the_number_of_choices_and_follow_the_states():
    masks = {"action_mask_2": [0, 1, 1], "Action Mask 0": [1, 1, 0], "action_mask_1": [1, 0, 0]}
    log = table(action=[1, 2, 2], terminated=[0, 0, 1], **masks)
    assert Recording(log).spaces()[1:] == (spaces.Discrete(3), True)
    now, later = steps_in(log).masks()
    assert now.tolist() == [[1, 1, 0], [1, 0, 1], [0, 0, 1]]
    assert later.tolist() == [[1, 0, 1], [0, 0, 1], [1, 1, 1]]
    with pytest.raises(error.DataError, match="row 1, column 'action', 1 is masked out"):
        steps_in(log.assign(action=[1, 1, 2]))
    with pytest.raises(error.DataError, match=r"masks have 3 flags, .* have 4 options"):
        steps_in(log, actions=4)
    recording = Recording(log)
    assert not recording.steps(EnvSpec(*recording.spaces()[:2])).masks()
    assert recording.notes[-1] == "The masks are ignored, as the task has none."


def test_flat_columns_fill_an_environments_spaces_and_faults_name_the_cell():
    mixed = spaces.Dict({"grid": spaces.Box(0, 1, (2, 2)), "gear": spaces.Discrete(3, start=1)})
    spec = EnvSpec(mixed, spaces.Box(*np.float32([[0, 0], [9, 1]])))
    numbers = np.array([[1, 2, 3, 4, 5], [3, 6, 7, 8, 9]])
    log = table(obs=list(numbers), action=5, action_fan=1, terminated=[0, 1])
    steps = load_episodes(log, spec)
    np.testing.assert_array_equal(steps.state_set, spec.obs_space.from_numbers(numbers))
    for changes, message in [
        ({"action_fan": [1, 2]}, "row 1, column 'action_fan', 2.0 lies outside Box"),
        ({"obs": list(numbers + 1)}, "row 1, column 'obs[0]', 4.0 lies outside Discrete"),
        ({"obs": 1}, "1 column for obs (obs), and Dict"),
    ]:
        with pytest.raises(error.DataError, match=re.escape(message)):
            load_episodes(log.assign(**changes), spec)
    with pytest.raises(error.DataError, match=r"row 5, column 'action', 0\.75 lies outside"):
        steps_in(saved(AS_SAVED["interleaved"].replace("a,", "\na,", 1)), actions=[-1, 0.5])


def test_several_sources_share_their_columns_and_spaces():
    first = table(obs=[1, 2], obs_b=[3, 4], action=[0, 0])
    second = first.iloc[:, ::-1].assign(action=2, note="")
    sources = [first, second, npz("more.npz", np.zeros((1, 2)), [1])]
    assert Recording(sources).spaces()[1] == spaces.Discrete(3)
    assert steps_in(sources).state_set.tolist() == [[1, 3], [1, 3], [0, 0]]
    notes = Recording(sources[:2]).notes
    assert notes[0] == "Observations, in this order: obs, obs_b."
    assert notes[-1] == "The DataFrame data[1]: Ignored columns: note."
    with pytest.raises(
        error.DataError, match=r"data\[1\] is refused: it has the columns obs, obs_c"
    ):
        Recording([first, first.rename(columns={"obs_b": "obs_c"})])
    with pytest.raises(error.DataError, match="observations are not all alike"):
        Recording([first, npz("wide.npz", np.zeros((1, 3)), [1])]).spaces()


def test_arrays_keep_their_kinds():
    pair = [("0", np.float64, (2,)), ("1", bool, (3,))]
    seen = np.zeros(2, [("gear", int), ("image", np.uint8, (4, 4, 3)), ("pair", pair)])
    seen["gear"] = [1, 3]
    parts = {
        "gear": spaces.Discrete(3, start=1),
        "image": spaces.Box(0, 255, (4, 4, 3), np.uint8),
        "pair": spaces.Tuple([spaces.Box(-np.inf, np.inf, (2,)), spaces.MultiBinary(3)]),
    }
    steps = steps_in(npz("a.npz", seen, [0, 3]))
    assert (steps.obs_space, steps.action_space) == (spaces.Dict(parts), spaces.Discrete(4))
    with pytest.raises(error.DataError, match=r"b\.npz is refused: in actions, row 1, nan"):
        Recording(npz("b.npz", seen, [0, np.nan])).spaces()


def test_a_table_past_the_free_memory_is_refused_before_its_rows_are_read(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 20_000_000)
    saved(text("obs,action,reward", "not read") + "1,2,3\n" * 200_000)
    with pytest.raises(error.UsageError, match=r"about (199|200),\d+ rows needs 0\.03 GB"):
        Recording("log.csv")


def test_the_readers_are_not_imported_before_a_table_is_read():
    code = "import sys, baconian.common; sys.exit(bool({'pandas', 'pyarrow'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
