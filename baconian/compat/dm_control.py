"""DeepMind Control tasks, named as Baconian 0.2 named them."""

from importlib.util import find_spec

from baconian.common.error import InappropriateParameterSetting
from baconian.envs.gym_env import GymEnv

__all__ = ["DMControlEnv", "have_mujoco_flag"]

have_mujoco_flag = all(map(find_spec, ("dm_control", "shimmy")))


class DMControlEnv(GymEnv):
    """The task `name` of the domain `dmcs_env_id`."""

    def __init__(self, dmcs_env_id: str, name: str | None = None) -> None:
        if name is None:
            raise InappropriateParameterSetting(f"Give a task of {dmcs_env_id}, as name.")
        super().__init__(f"dm_control/{dmcs_env_id}-{name}-v0", name)
