"""Agents, flows and experiments, and the short API that builds them from a spec."""

import baconian.tf  # noqa: F401 - first, for its quick import of TensorFlow
from baconian.envs.evaluation import EvaluationResult
from baconian.experiment.agent import Agent
from baconian.experiment.api import load, resume, train
from baconian.experiment.callbacks import Callback, RunControl, StopAtReturn
from baconian.experiment.dyna_flow import DynaFlow, MEPPO_Flow
from baconian.experiment.experiment import Experiment
from baconian.experiment.exporting import export
from baconian.experiment.flow import Flow, TrainTestFlow, create_train_test_flow
from baconian.experiment.handle import AgentHandle
from baconian.experiment.reviewing import Review
from baconian.experiment.runners import duplicate_exp_runner, single_exp_runner

__all__ = [
    "Agent",
    "AgentHandle",
    "Callback",
    "DynaFlow",
    "EvaluationResult",
    "Experiment",
    "Flow",
    "MEPPO_Flow",
    "Review",
    "RunControl",
    "StopAtReturn",
    "TrainTestFlow",
    "create_train_test_flow",
    "duplicate_exp_runner",
    "export",
    "load",
    "resume",
    "single_exp_runner",
    "train",
]
