"""Value functions."""

from baconian.algo.value_func.discrete_mlp_q_value import DiscreteMLPQValueFunction
from baconian.algo.value_func.mlp_q_value import MLPQValueFunction
from baconian.algo.value_func.mlp_v_value import MLPVValueFunc
from baconian.algo.value_func.value_func import QValueFunction, ValueFunction, VValueFunction

__all__ = [
    "DiscreteMLPQValueFunction",
    "MLPQValueFunction",
    "MLPVValueFunc",
    "QValueFunction",
    "VValueFunction",
    "ValueFunction",
]
