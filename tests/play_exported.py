"""Compares exported models with the actions saved beside them, and cannot import baconian.

If all of them are ONNX files, it cannot import TensorFlow either.
"""

import sys
from pathlib import Path

import numpy as np


def play_onnx(path, steps):
    import onnxruntime

    session, kept = onnxruntime.InferenceSession(path), {}
    shapes = {end.name: end.shape for end in session.get_inputs()}
    if "memory" in shapes:
        rows = len(next(iter(steps[0].values())))
        kept["memory"] = np.zeros((rows, shapes["memory"][1]), np.float32)
    for inputs in steps:
        action, *later = session.run(["action", *["next_memory"] * len(kept)], inputs | kept)
        kept = dict(zip(kept, later, strict=True))
        yield action


def play_litert(path, steps):
    import tensorflow as tf

    run = tf.lite.Interpreter(path).get_signature_runner()
    for inputs in steps:
        singles = {k: x.astype("f") if x.dtype.kind == "f" else x for k, x in inputs.items()}
        yield run(**singles)["action"]


def play_saved_model(path, steps):
    import tensorflow as tf

    model = tf.saved_model.load(path)
    signatures, steps = model.signatures, tf.nest.map_structure(tf.constant, steps)
    actions = [signatures["serving_default"](**inputs)["action"].numpy() for inputs in steps]
    if "step" in signatures:
        memory = tf.zeros([len(actions[0]), signatures["reset"]()["memory_size"]])
        for inputs, first in zip(steps, actions, strict=True):
            stepped = signatures["step"](**inputs, memory=memory)
            memory = stepped["memory"]
            for again in (stepped["action"], signatures["serving_default"](**inputs)["action"]):
                np.testing.assert_allclose(again, first, rtol=0, atol=1e-5, err_msg=path)
    return actions


def check(path):
    with np.load(Path(path).with_suffix(".npz")) as file:
        arrays = dict(file)
    expected = arrays.pop("action")
    steps = [{key: x[t] for key, x in arrays.items()} for t in range(len(expected))]
    play = {".onnx": play_onnx, ".tflite": play_litert, "": play_saved_model}[Path(path).suffix]
    found = np.stack(list(play(path, steps)))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5, err_msg=path, strict=True)
    print(path, np.abs(found - expected).max())


sys.modules["baconian"] = None
if all(path.endswith(".onnx") for path in sys.argv[1:]):
    sys.modules["tensorflow"] = None
for path in sys.argv[1:]:
    check(path)
