"""Compares exported models with the actions saved beside them, and cannot import baconian."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

sys.modules["baconian"] = None


def steps_of(name):
    with np.load(f"{name}.npz") as file:
        arrays = dict(file)
    actions = arrays.pop("action")
    return [({key: x[t] for key, x in arrays.items()}, actions[t]) for t in range(len(actions))]


def check(name, found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), (name, found, expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5, err_msg=name)
    gaps[name] = max(gaps.get(name, 0), np.abs(found - expected).max())


gaps = {}
for name in sys.argv[1:]:
    model = tf.saved_model.load(name)
    signatures, memory = model.signatures, None
    for observation, expected in steps_of(name):
        inputs = {key: tf.constant(x) for key, x in observation.items()}
        check(name, signatures["serving_default"](**inputs)["action"].numpy(), expected)
    if "step" in signatures:
        memory = tf.zeros([len(expected), signatures["reset"]()["memory_size"]])
        for observation, expected in steps_of(name):
            inputs = {key: tf.constant(x) for key, x in observation.items()}
            stepped = signatures["step"](**inputs, memory=memory)
            memory = stepped["memory"]
            for action in (stepped["action"], signatures["serving_default"](**inputs)["action"]):
                check(name, action.numpy(), expected)
    if Path(lite := f"{name}.tflite").exists():
        run = tf.lite.Interpreter(lite).get_signature_runner()
        for observation, expected in steps_of(name):
            singles = {
                k: x.astype("f") if x.dtype.kind == "f" else x for k, x in observation.items()
            }
            check(lite, run(**singles)["action"], expected)
for name, gap in gaps.items():
    print(name, gap)
