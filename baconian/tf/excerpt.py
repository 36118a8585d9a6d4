"""A part of a graph, with its variables' values, that can be built again in another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from baconian.tf.workspace import Session


class Excerpt:
    """All that `outputs` need in the graph of `session`, from the placeholders `inputs`."""

    def __init__(
        self, session: Session, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor]
    ) -> None:
        self._inputs, self._outputs = ([x.name for x in each] for each in (inputs, outputs))
        whole = session.graph.as_graph_def()
        needed = _ancestors([x.op for x in (*inputs, *outputs)])
        self._definition = part = tf.compat.v1.GraphDef(versions=whole.versions)
        part.node.extend(node for node in whole.node if node.name in needed)
        functions = {function.signature.name: function for function in whole.library.function}
        called = list(dict.fromkeys(_functions_called_by(part.node)))
        for name in called:  # It grows meanwhile.
            inner = dict.fromkeys(_functions_called_by(functions[name].node_def))
            called += [each for each in inner if each not in called]
        part.library.function.extend(functions[name] for name in called)
        nodes = [*part.node, *(node for each in part.library.function for node in each.node_def)]
        for node in nodes:
            node.ClearField("device")
            node.attr.pop("_class", None)
        self.calls_python = any("PyFunc" in node.op for node in nodes)
        variables = session.graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
        self._values = session.run({v.handle.name: v for v in variables if v.op.name in needed})

    def rebuilt(self) -> Callable[..., list[tf.Tensor]]:
        """Makes the variables in the current graph, and gives a function from inputs to outputs."""
        handles = {
            name: tf.compat.v1.Variable(value, name=name[:-2], use_resource=True).handle
            for name, value in self._values.items()
        }

        def apply(*inputs: tf.Tensor) -> list[tf.Tensor]:
            stand_ins = handles | dict(zip(self._inputs, inputs, strict=True))
            return tf.graph_util.import_graph_def(self._definition, stand_ins, self._outputs)

        return apply


def _ancestors(operations: list[tf.Operation]) -> set[str]:
    found = set()
    while operations:
        if (operation := operations.pop()).name not in found:
            found.add(operation.name)
            operations += [*(x.op for x in operation.inputs), *operation.control_inputs]
    return found


def _functions_called_by(nodes: Iterable[Any]) -> Iterator[str]:
    for attribute in (attribute for node in nodes for attribute in node.attr.values()):
        yield from (each.name for each in (attribute.func, *attribute.list.func) if each.name)
