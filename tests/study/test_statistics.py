import numpy as np
import pytest
import scipy.stats

from baconian.common import error
from baconian.study import estimate
from baconian.study.curves import stretches


def iqm(*tasks, axis=-1):
    return scipy.stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis)


def mean(*tasks, axis=-1):
    return np.concatenate(tasks, axis).mean(axis)


@pytest.mark.parametrize("runs", range(1, 10))
def test_the_interquartile_mean_is_scipys_trimmed_mean(runs):
    tasks = np.random.default_rng(runs).lognormal(size=(3, runs))
    assert estimate(tasks[:1], "iqm").value == pytest.approx(iqm(tasks[0]))
    assert estimate(tasks, "iqm").value == pytest.approx(iqm(*tasks))


@pytest.mark.parametrize("statistic", [mean, iqm])
@pytest.mark.parametrize("offsets", [[0], [0, 1, 30]])
def test_intervals_are_scipys_bootstrap_within_each_task(statistic, offsets):
    tasks = np.random.default_rng(0).lognormal(size=(len(offsets), 12)) + np.c_[offsets]
    expected = scipy.stats.bootstrap(
        tuple(tasks), statistic, method="percentile", n_resamples=50_000, rng=1
    ).confidence_interval
    _, low, high = estimate(tasks, statistic.__name__)
    assert (low, high) == pytest.approx(expected, abs=0.02 * (expected.high - expected.low))


def test_tasks_count_equally_whatever_their_runs_and_one_run_has_no_interval():
    assert estimate([[0, 0, 0, 0], [1, 3]]).value == 1
    assert estimate([[0, 1, 2, 9], [4, 8]], "iqm").value == iqm([0, 1, 2, 9], [4, 4, 8, 8])
    assert np.isnan(estimate([[1, 2], [3]])[1:]).all()
    with pytest.raises(error.UsageError, match="a list of scores for each"):
        estimate([1, 2])


def test_a_mean_curve_goes_on_with_the_runs_that_are_left_and_invents_nothing():
    short, long = (np.array([1.0, 3]), np.array([0.0, 2])), (np.array([2.0, 6]), np.array([9.0, 5]))
    first, both, rest = stretches([short, long])
    np.testing.assert_equal(first, ([1, 2], [0, 1], None, 1))
    np.testing.assert_equal(both, ([2, 3], [5, 5], [[1, 2], [9, 8]], 2))
    np.testing.assert_equal(rest, ([3, 6], [8, 5], None, 1))
    points = stretches([(np.array([x]), np.array([-x])) for x in (1.0, 4.0)])
    assert [(*part.x, *part.mean) for part in points] == [(1, -1), (4, -4)]
