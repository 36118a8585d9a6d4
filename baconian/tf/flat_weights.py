"""Groups of variables as one vector each, for optimisers and tools outside the graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from baconian.common.error import InappropriateParameterSetting, ShapeNotCompatibleError
from baconian.tf.calls import UNINITIALISED_ERRORS, not_initialised
from baconian.tf.variables import assign
from baconian.tf.workspace import Session

Groups = Mapping[str, Sequence[tf.Variable]]


def get_flat(session: Session, groups: Groups) -> dict[str, np.ndarray]:
    try:
        values = session.run(groups)
    except UNINITIALISED_ERRORS as error:
        raise not_initialised() from error
    return {name: np.concatenate([each.ravel() for each in values[name]]) for name in groups}


def set_flat(session: Session, groups: Groups, vectors: Mapping[str, Any]) -> None:
    """Sets the groups that `vectors` names. If any vector does not fit, nothing changes."""
    if not (isinstance(vectors, Mapping) and vectors and vectors.keys() <= groups.keys()):
        raise InappropriateParameterSetting(f"Give a dict of vectors for {' or '.join(groups)}.")
    variables, values = list[tf.Variable](), list[np.ndarray]()
    for name, given in vectors.items():
        vector, sizes = np.asarray(given), [v.shape.num_elements() for v in groups[name]]
        if vector.shape != (sum(sizes),):
            raise ShapeNotCompatibleError(
                f"{name} needs a vector of {sum(sizes)} numbers, not shape {vector.shape}."
            )
        if vector.dtype.kind not in "iuf" or not np.isfinite(vector.astype(np.float32)).all():
            raise InappropriateParameterSetting(f"{name} needs finite numbers.")
        pieces = zip(groups[name], np.split(vector, np.cumsum(sizes)[:-1]), strict=True)
        variables += groups[name]
        values += [piece.reshape(variable.shape) for variable, piece in pieces]
    assign(session, variables, values)
