"""How many CPU threads a graph's work pays for."""

import math

import tensorflow as tf

from baconian.common.machine import core_allowance

_PRODUCTS_FOR_A_THREAD = 2**22
"""Below this many multiplications each, waking a second thread costs what it saves."""
_MOST_THREADS = 8


def threads_for(graph: tf.Graph) -> int:
    """By its largest product and the cores that this process may use.

    How busy they are is left out: the count changes the rounding, and a seed must repeat its run.
    """
    graphs = [graph, *(function.graph for function in graph._functions.values())]
    work = max((_products_in(op) for each in graphs for op in each.get_operations()), default=0)
    return max(min(work // _PRODUCTS_FOR_A_THREAD, core_allowance(), _MOST_THREADS), 1)


def _products_in(op: tf.Operation) -> int:
    if op.type == "Conv2D":
        for_each_output = _sizes(op.inputs[1])[:-1]
    elif op.type in ("MatMul", "BatchMatMulV2"):
        is_transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
        rows_and_columns = _sizes(op.inputs[0])[-2:]
        for_each_output = rows_and_columns[:1] if is_transposed else rows_and_columns[1:]
    else:
        return 0
    return math.prod(_sizes(op.outputs[0]) + for_each_output)


def _sizes(tensor: tf.Tensor) -> list[int]:
    """A size that is known only when the graph runs counts as 1."""
    return [size or 1 for size in tensor.shape] if tensor.shape.rank else []
