"""Fits an ensemble to random steps of Pendulum, and plots its predictions against the truth.

pip install matplotlib && python examples/models/learn_a_model.py --out predictions.png
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from baconian.algo import UniformRandomPolicy
from baconian.algo.dynamics import ProbabilisticEnsembleModel
from baconian.common import TransitionData
from baconian.envs import Sampler, make
from baconian.tf import Workspace

LABELS = ("cosine of the angle", "sine of the angle", "angular speed")


class RandomActor(UniformRandomPolicy):
    def predict(self, **kwargs: Any) -> Any:
        return self.forward()


def open_loop(model: ProbabilisticEnsembleModel, episode: TransitionData) -> np.ndarray:
    """[steps, members, 3]: each member goes on from its own predictions, under the real actions."""
    members = np.arange(model.members)
    paths = [np.stack([episode.state_set[0]] * model.members)]
    for action in episode.action_set:
        means, _ = model.predict_members(paths[-1], [action] * model.members)
        paths.append(means[members, members])
    return np.array(paths[1:])


def plot(truth: np.ndarray, predicted: np.ndarray, path: str) -> None:
    figure = Figure(figsize=(8, 7), layout="constrained")
    for index, (axes, label) in enumerate(
        zip(figure.subplots(3, sharex=True), LABELS, strict=True)
    ):
        members = axes.plot(predicted[..., index], color="tab:blue", alpha=0.5)
        (real,) = axes.plot(truth[:, index], "k--")
        axes.set_ylabel(label)
    axes.set_xlabel("steps since the model last saw the state")
    figure.legend([real, members[0]], ["truth", "members"], loc="outside upper center", ncols=2)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--out", default="predictions.png")
    arguments = parser.parse_args()
    with Workspace(seed=0):
        env = make("Pendulum-v1")
        actor = RandomActor(env.env_spec)
        model = ProbabilisticEnsembleModel(env.env_spec)
        model.init()
        model.train(Sampler.sample(env, actor, arguments.steps))

        unseen = Sampler.sample(env, actor, 100, reset_at_start=True)
        assert isinstance(unseen, TransitionData)
        plot(unseen.new_state_set, open_loop(model, unseen), arguments.out)
        errors = model.evaluate(unseen, horizon=10)
    print(f"Wrote {arguments.out}. Error after ten steps: {errors['multi_step_error']:.3f}")


if __name__ == "__main__":
    main()
