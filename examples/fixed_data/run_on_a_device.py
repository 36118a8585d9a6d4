"""Heats the room of write_a_log.py with an exported policy. It needs no TensorFlow or baconian."""

import argparse

import numpy as np
import onnxruntime
from write_a_log import daily_return, operate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the .onnx file")
    session = onnxruntime.InferenceSession(parser.parse_args().model)

    def policy(seen: np.ndarray) -> np.ndarray:
        (action,) = session.run(["action"], {"observation": seen.astype(np.float32)})
        return action[:, 0]

    print(f"The policy's mean return in a day: {daily_return(operate(policy, 300, seed=2)):.1f}")


if __name__ == "__main__":
    main()
