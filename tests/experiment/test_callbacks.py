import json
from pathlib import Path

import pytest

from baconian.common import error
from baconian.experiment import Callback, StopAtReturn
from helpers import quick_train, rows_of


class Diary(Callback):
    def __init__(self):
        self.episodes, self.evaluations, self.checkpoints = [], [], []

    def on_episode(self, run, total_reward, length):
        self.episodes.append({"step": run.step, "return": total_reward, "length": length})

    def on_evaluation(self, run, result):
        self.evaluations.append((run.step, result.mean_return))

    def on_checkpoint(self, run, path):
        self.checkpoints.append(json.loads((path / "manifest.json").read_text())["info"]["step"])


def test_callbacks_see_what_is_logged_and_one_ends_the_run_at_its_target():
    diary, config = Diary(), {"eval_every": 128, "checkpoint_every": 64}
    with quick_train(steps=256, out="run", config=config, callbacks=diary) as agent:
        episodes = [{k: float(x) for k, x in row.items()} for row in rows_of("run/episodes.csv")]
        rows = [row for row in rows_of("run/progress.csv") if row["eval_return"]]
        assert diary.episodes == episodes
        assert diary.evaluations == [(int(r["step"]), float(r["eval_return"])) for r in rows]
        assert diary.checkpoints == [64, 128, 192, 256]

        assert agent.learn(256, callbacks=[StopAtReturn(501)]).step == 512
        assert agent.learn(1000, callbacks=[StopAtReturn(5)]).step == 640
        assert json.loads(Path("run/run.json").read_text())["status"] == "finished"
        assert agent.learn(200).step == 840
        assert len(diary.evaluations) == 2


def test_a_function_is_no_callback():
    with pytest.raises(error.WrongTypeError, match="A callback must be an instance"):
        quick_train(out="run", callbacks=[print])
    assert not Path("run").exists()
