"""What Gymnasium-Robotics needs in order to run on recent releases of MuJoCo."""

import enum
import importlib
import types
from typing import Any

import numpy as np


def mend_joint_types() -> None:
    """It asserts that a NumPy integer is among MuJoCo's joint types, which no longer equal one.

    Only its own helpers get joint types that do. MuJoCo itself stays as it is.
    """
    helpers: Any = importlib.import_module("gymnasium_robotics.utils.mujoco_utils")
    kinds = helpers.mujoco.mjtJoint
    if np.int32(int(kinds.mjJNT_SLIDE)) not in (kinds.mjJNT_HINGE, kinds.mjJNT_SLIDE):
        numbers = {name: int(kind) for name, kind in kinds.__members__.items()}
        mended = {"mjtJoint": enum.IntEnum("mjtJoint", numbers)}
        helpers.mujoco = types.SimpleNamespace(**vars(helpers.mujoco) | mended)
