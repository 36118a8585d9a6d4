"""The lines of progress that go to a file or a pipe."""

import pytest

from baconian.common.progress import ProgressDisplay


@pytest.mark.parametrize(("total", "start"), [(200, "50/200 steps ["), (None, "50 steps [")])
def test_a_line_gives_a_total_only_where_one_is_known(capsys, total, start):
    display = ProgressDisplay(0, total)
    display.show(50, {"return": 1234.56})
    display.close()
    line = capsys.readouterr().err
    assert line.startswith(start) and line.endswith("return 1235]\n")
