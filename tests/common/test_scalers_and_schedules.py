import numpy as np
import pytest

from baconian import common
from baconian.common import error
from baconian.common.running_returns import ReturnScaler
from baconian.common.seeding import KeyStream, derive_seed, resolve_seed


def test_running_moments_equal_those_of_all_the_data():
    data = np.random.default_rng(0).normal([0, 2000, 1e6], [1, 0.01, 5], (500, 3))
    scaler = common.RunningStandardScaler(3)
    for part in np.split(data, [1, 1, 8, 300]):
        scaler.update_scaler(part)
    np.testing.assert_allclose(scaler.get_param()["var"], data.var(axis=0), rtol=1e-8)
    expected = (data - data.mean(axis=0)) / (data.std(axis=0) + 0.01)
    np.testing.assert_allclose(scaler.process(data), expected, atol=1e-7)
    np.testing.assert_allclose(scaler.inverse_process(expected), data, atol=1e-7)


@pytest.mark.parametrize("constant", [0.0, 0.1, 3.0])
def test_a_small_change_in_a_constant_feature_stays_small(constant):
    scaler = common.RunningStandardScaler(1, epsilon=0)
    for _ in range(7):
        scaler.update_scaler(np.full((13, 1), constant))
    assert scaler.process([[constant + 0.001]])[0, 0] == pytest.approx(0.001)


def test_a_scaler_refuses_bad_data_and_stays_whole():
    scaler = common.RunningStandardScaler(1, init_data=[[1], [3]])
    with pytest.raises(error.NonFiniteError):
        scaler.update_scaler([[np.nan]])
    with pytest.raises(error.ShapeNotCompatibleError):
        scaler.process([[1, 2]])
    assert scaler.get_param() == {"mean": 2, "var": 1}


def test_min_max_scalers():
    scaler = common.RunningMinMaxScaler(1, desired_range=([-1], [1]), init_data=[[10], [20]])
    scaler.update_scaler([[30], [15]])
    assert scaler.process([[10], [25]]).tolist() == [[-1], [0.5]]
    assert scaler.inverse_process([[0]]).tolist() == [[20]]
    with pytest.raises(error.WrongValueRangeError):
        scaler.inverse_process([[1.5]])


def test_batch_scalers_refit_each_time():
    assert common.BatchMinMaxScaler(1).process([[4], [8], [5]]).tolist() == [[0], [1], [0.25]]
    np.testing.assert_allclose(common.BatchStandardScaler(1).process([[4], [8]])[1], 2 / 2.01)


def test_returns_run_on_between_calls_and_apart_between_environments():
    scaler = ReturnScaler()
    for rewards, second_is_done in [((1, 4), True), ((2, 8), False), ((3, 5), False)]:
        steps = common.TransitionData(obs_shape=[], action_shape=[])
        steps.append(0, 0, 0, False, rewards[0])
        steps.append(0, 0, 0, second_is_done, rewards[1])
        steps.env_index_set[1] = 1
        steps.start_set[0] = rewards[0] == 3
        scaler.update(steps, gamma=0.5)
    assert scaler.divisor == pytest.approx(np.std([1, 4, 2.5, 8, 3, 9]))


def values_over(scheduler_for, times):
    now = [0]
    scheduler = scheduler_for(lambda: now[0])
    return [scheduler.value() for now[0] in times]


def test_schedules():
    linear = values_over(lambda clock: common.LinearScheduler(clock, 100, 0.1), [0, 50, 200])
    assert linear == pytest.approx([1, 0.55, 0.1])
    points = [(10, 1.0), (20, 3.0)]
    piecewise = values_over(
        lambda clock: common.PiecewiseScheduler(points, clock, outside_value=9), [0, 10, 15, 20]
    )
    assert piecewise == [9, 1, 2, 9]
    due = values_over(lambda clock: common.PeriodicalEventSchedule(clock, 5, 6), [5, 6, 10, 11])
    assert due == [False, True, False, True]


def test_streams_never_overlap():
    seeds = [derive_seed(run, name, i) for run in (0, 1) for name in "ab" for i in (0, 1)]
    keys = [tuple(stream.next_key()) for stream in map(KeyStream, seeds) for _ in range(100)]
    assert len(set(keys)) == 800
    assert (resolve_seed(0), resolve_seed(np.int64(3))) == (0, 3)
