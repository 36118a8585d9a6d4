"""Ways to explore: random actions, noise, and bonuses for any algorithm that uses replay."""

from baconian.algo.exploration.bonus import ConstantBonus, ExplorationBonus
from baconian.algo.exploration.distillation import RandomNetworkDistillation, RenewedDistillation
from baconian.algo.exploration.random_walk import ContrastiveRandomWalk, RenewedRandomWalk
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec

__all__ = [
    "ConstantBonus",
    "ContrastiveRandomWalk",
    "ExplorationBonus",
    "RandomNetworkDistillation",
    "RenewedDistillation",
    "RenewedRandomWalk",
]


def bonus_for(env_spec: EnvSpec, config: DictConfig, owner: str) -> ExplorationBonus | None:
    """The bonus that the settings name."""
    name = f"{owner}_bonus"
    match config("bonus"):
        case "constant":
            return ConstantBonus(env_spec, name=name)
        case "rnd":
            return RandomNetworkDistillation(env_spec, name=name)
        case "crw" | "crw-standardised" as form:
            return ContrastiveRandomWalk(env_spec, standardise=form != "crw", name=name)
        case "rnd-renewed":
            return RenewedDistillation(env_spec, name=name)
        case "crw-renewed":
            return RenewedRandomWalk(env_spec, name=name)
    return None
