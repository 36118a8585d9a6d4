"""Exploration bonuses, which any algorithm that learns from replay can take."""

from baconian.algo.bonus.bonus import ConstantBonus, ExplorationBonus
from baconian.algo.bonus.distillation import RandomNetworkDistillation
from baconian.algo.bonus.random_walk import ContrastiveRandomWalk
from baconian.config.dict_config import DictConfig
from baconian.core.env import EnvSpec

__all__ = [
    "ConstantBonus",
    "ContrastiveRandomWalk",
    "ExplorationBonus",
    "RandomNetworkDistillation",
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
    return None
