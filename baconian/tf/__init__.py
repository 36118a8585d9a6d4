"""Graphs and sessions, compiled calls, networks, optimisers and checkpoints."""

from baconian.common import quiet as _quiet

_quiet.import_tensorflow_quietly()

from baconian.tf import draws
from baconian.tf.calls import CompiledCall, GraphCall
from baconian.tf.exchange import Exchange
from baconian.tf.layers import convolution, dense
from baconian.tf.loops import for_each_minibatch, pad_rows, repeat, row_mask
from baconian.tf.mlp import MLP, make_mlp_config
from baconian.tf.optimizers import Adam, Momentum, clip_by_global_norm, gradients_of
from baconian.tf.placeholder_input import MultiPlaceholderInput, PlaceholderInput
from baconian.tf.row_functions import from_numpy
from baconian.tf.tf_parameters import ParametersWithTensorflowVariable
from baconian.tf.workspace import Workspace, create_new_tf_session, current_workspace

__all__ = [
    "MLP",
    "Adam",
    "CompiledCall",
    "Exchange",
    "GraphCall",
    "Momentum",
    "MultiPlaceholderInput",
    "ParametersWithTensorflowVariable",
    "PlaceholderInput",
    "Workspace",
    "clip_by_global_norm",
    "convolution",
    "create_new_tf_session",
    "current_workspace",
    "dense",
    "draws",
    "for_each_minibatch",
    "from_numpy",
    "gradients_of",
    "make_mlp_config",
    "pad_rows",
    "repeat",
    "row_mask",
]
