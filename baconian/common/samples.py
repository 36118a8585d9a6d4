"""What algorithms take to learn from: steps or trajectories, read alike."""

from baconian.common.sample_data import TrajectoryData, TransitionData

Samples = TransitionData | TrajectoryData


def separate_runs(samples: Samples) -> list[TransitionData]:
    """The samples as runs of steps. A trajectory's last step leads into nothing after it."""
    if isinstance(samples, TransitionData):
        return [samples] if len(samples) else []
    runs = [steps for steps in samples.get_copy().trajectories if len(steps)]
    for steps in runs:
        steps.cut_ends()
    return runs


def add_steps(store: TransitionData, steps: TransitionData) -> None:
    """Adds a copy of `steps` to `store`, without any sets that a script has added to them."""
    own = store.as_dict()
    store.extend({name: rows for name, rows in steps.as_dict().items() if name in own})
