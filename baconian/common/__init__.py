"""Errors, spaces, sample data, scalers, schedules and the state interface. No TensorFlow."""

from baconian.common import error, spaces
from baconian.common.noise import (
    ActionNoise,
    AgentActionNoiseWrapper,
    NormalActionNoise,
    OrnsteinUhlenbeckActionNoise,
    OUNoise,
    UniformNoise,
)
from baconian.common.recorded.episode_files import Recording, load_episodes, save_episodes
from baconian.common.sample_data import SampleData, TrajectoryData, TransitionData
from baconian.common.scalers import (
    BatchMinMaxScaler,
    BatchStandardScaler,
    DataScaler,
    IdenticalDataScaler,
    MinMaxScaler,
    RunningMinMaxScaler,
    RunningStandardScaler,
    StandardScaler,
)
from baconian.common.schedulers import (
    ConstantScheduler,
    EventScheduler,
    LinearScheduler,
    PeriodicalEventSchedule,
    PiecewiseScheduler,
    Scheduler,
)
from baconian.common.state import Attributes, Role, Signature, Slot, Stateful

__all__ = [
    "ActionNoise",
    "AgentActionNoiseWrapper",
    "Attributes",
    "BatchMinMaxScaler",
    "BatchStandardScaler",
    "ConstantScheduler",
    "DataScaler",
    "EventScheduler",
    "IdenticalDataScaler",
    "LinearScheduler",
    "MinMaxScaler",
    "NormalActionNoise",
    "OUNoise",
    "OrnsteinUhlenbeckActionNoise",
    "PeriodicalEventSchedule",
    "PiecewiseScheduler",
    "Recording",
    "Role",
    "RunningMinMaxScaler",
    "RunningStandardScaler",
    "SampleData",
    "Scheduler",
    "Signature",
    "Slot",
    "StandardScaler",
    "Stateful",
    "TrajectoryData",
    "TransitionData",
    "UniformNoise",
    "error",
    "load_episodes",
    "save_episodes",
    "spaces",
]
