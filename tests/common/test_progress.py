"""The lines of progress that go to a file or a pipe."""

import re
from types import SimpleNamespace

import pytest

from baconian.common import progress
from baconian.common.progress import ProgressDisplay


@pytest.mark.parametrize(("total", "start"), [(200, "50/200 steps ["), (None, "50 steps [")])
def test_a_line_gives_a_total_only_where_one_is_known(capsys, total, start):
    display = ProgressDisplay(0, total)
    display.show(50, {"return": 1234.56})
    display.close()
    line = capsys.readouterr().err
    assert line.startswith(start) and line.endswith("return 1235]\n")


def test_the_time_left_leaves_out_a_slow_start(capsys, monkeypatch):
    clock = iter([0, 60, 70, 80])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    display = ProgressDisplay(0, 1000)
    for step in (100, 600, 1000):
        display.show(step, {})
    display.close()
    times = re.findall(r"\[(.*?),", capsys.readouterr().err)
    assert times == ["01:00<?", "01:10<00:08", "01:20<00:00"]
