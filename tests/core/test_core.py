import pytest

from baconian import core
from baconian.common import LinearScheduler, error
from baconian.config import DictConfig
from baconian.tf import Workspace

pytestmark = pytest.mark.usefixtures("workspace")


class Worker(core.Basic):
    INIT_STATUS = "TRAIN"

    def __init__(self, name="worker"):
        super().__init__(name)
        self.recorder = core.Recorder(default_obj=self)

    @core.record_return_decorator(which_recorder="self")
    @core.register_counter_info_to_status_decorator(2, "work")
    def work(self, value):
        return {"value": value}

    @core.register_counter_info_to_status_decorator(1, "exam", under_status="TEST")
    def exam(self):
        pass


def test_counters_are_kept_by_status():
    worker, collector = Worker(), core.StatusCollector()
    collector.bind("TRAINED", lambda: worker.get_count("work", "TRAIN"))
    assert collector("TRAINED") == 0
    worker.work(1)
    worker.work(2)
    with pytest.raises(ValueError, match="must end in TEST"):
        worker.exam()
    worker.set_status("TEST")
    worker.work(3)
    assert worker.get_status() == {"status": "TEST", "work": 2}
    assert (collector(), collector("UNKNOWN")) == ({"TRAINED": 4}, None)


def test_records_stream_out_and_only_the_latest_stay():
    worker, streamed = Worker(), []
    worker.recorder.listeners.append(lambda key, value: streamed.append(value))
    for value in range(1500):
        worker.work(value)
    worker.set_status("TEST")
    worker.work("last")
    assert len(streamed) == 1501
    kept = worker.recorder.get_log("value", filter_by_status={"status": "TRAIN"})
    assert [entry["value"] for entry in kept] == list(range(500, 1500))
    (entry,) = worker.recorder.get_log("value", filter_by_status={"status": "TEST"})
    assert entry["value"] == "last"
    with pytest.raises(error.LogItemNotExisted):
        worker.recorder.get_log("other")


def test_names_are_unique_in_a_graph_and_not_beyond():
    Worker("twin")
    with pytest.raises(error.GlobalNameExistedError, match="twin"):
        Worker("twin")
    with Workspace():
        assert Worker("twin").name == "twin"


def test_a_schedule_starts_from_the_value_and_ends_when_it_is_set():
    now = [0]
    parameters = core.Parameters({"rate": 0.5}, DictConfig({}, {"size": 3}))
    parameters.set_scheduler("rate", LinearScheduler(lambda: now[0], 10, final_p=0.0))
    now[0] = 4
    assert (parameters("rate"), parameters["size"]) == (pytest.approx(0.3), 3)
    parameters.set("rate", 2)
    assert parameters("rate") == 2
    with pytest.raises(TypeError):
        parameters.set("rate", "fast")
    with pytest.raises(KeyError, match="Did you mean 'rate'"):
        parameters("rat")


def test_parameters_load_from_where_they_were_saved_in_the_home_folder(monkeypatch, tmp_path):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    source, loaded = (core.Parameters({"size": n}) for n in (1, 2))
    source.save("~/folder", 5, "p")
    loaded.load("~/folder", "p", 5)
    assert loaded("size") == 1


def test_parameters_save_load_and_copy():
    source, loaded, copied = (
        core.Parameters({"list": [n]}, DictConfig({}, {"size": n})) for n in range(3)
    )
    source.save("folder", 5, "p")
    loaded.load("folder", "p", 5)
    copied.copy_from(source)
    source("list").append(9)
    assert [(p("list"), p("size")) for p in (loaded, copied)] == [([0], 0)] * 2
