"""The algorithms that a spec can name. Each has a template of the same name."""

from baconian.common.checks import suggestion
from baconian.common.error import InappropriateParameterSetting

# Classes are given by name, so that listing them imports no TensorFlow.
_CLASSES = {
    "ppo": "baconian.algo:PPO",
    "ppo-kl": "baconian.algo:PPO",
    "ppo-recurrent": "baconian.algo:RecurrentPPO",
    "dqn": "baconian.algo:DQN",
    "dqn-crw": "baconian.algo:DQN",
    "dqn-rnd": "baconian.algo:DQN",
    "qrdqn": "baconian.algo:QRDQN",
    "ddpg": "baconian.algo:DDPG",
    "ddpg-popart": "baconian.algo:DDPG",
    "td3": "baconian.algo:TD3",
    "sac": "baconian.algo:SAC",
    "xqc": "baconian.algo:XQC",
    "mpo": "baconian.algo:MPO",
    "awr": "baconian.algo:AWR",
    "bc": "baconian.algo:BC",
    "td3-bc": "baconian.algo:TD3BC",
    "iql": "baconian.algo:IQL",
    "rdpg": "baconian.algo:RDPG",
    "rsvg": "baconian.algo:RSVG",
    "mpc": "baconian.algo:ModelPredictiveControl",
    "pets": "baconian.algo:ModelPredictiveControl",
    "pets-large": "baconian.algo:ModelPredictiveControl",
    "tdmpc2": "baconian.algo:TDMPC2",
    "ilqr": "baconian.algo:ILQR",
    "dyna": "baconian.algo:Dyna",
    "me-ppo": "baconian.algo:ModelEnsembleAlgo",
    "mbpo": "baconian.algo:MBPO",
    "mbpo-large": "baconian.algo:MBPO",
}


def algorithm_names() -> list[str]:
    """The names that `baconian train` takes."""
    return list(_CLASSES)


def own_spelling(algorithm: str) -> str:
    """An algorithm's name from any letter case. Other text stays as it is."""
    return algorithm.lower() if algorithm.lower() in _CLASSES else algorithm


def class_reference_of(algorithm: str) -> str:
    """`module:Class` for an algorithm's name, or for such a reference itself."""
    if ":" in algorithm:
        return algorithm
    if algorithm not in _CLASSES:
        raise InappropriateParameterSetting(
            f"Unknown algorithm {algorithm!r}.{suggestion(algorithm, _CLASSES)} "
            f"Give one of {', '.join(_CLASSES)}; a JSON file; or module:Class."
        )
    return _CLASSES[algorithm]
