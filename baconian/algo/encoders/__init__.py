"""Networks in front of the policies and value functions: for images, for users' own, for memory."""

from typing import NamedTuple

from baconian.algo.encoders.convolutional import AtariEncoder, ImageEncoder
from baconian.algo.encoders.encoder import Encoder, Network, NoEncoder, check_takes
from baconian.algo.encoders.recurrent import RecurrentEncoder
from baconian.algo.networks.keras_network import KerasNetwork
from baconian.common.error import InappropriateParameterSetting
from baconian.common.images import has_images
from baconian.common.importing import import_class
from baconian.config.dict_config import DictConfig
from baconian.config.spec import SUPPLIED
from baconian.core.env import EnvSpec

__all__ = [
    "AtariEncoder",
    "Encoder",
    "ImageEncoder",
    "KerasNetwork",
    "RecurrentEncoder",
    "check_takes",
]


class Encoders(NamedTuple):
    """Those of an algorithm whose policy and values learn apart."""

    policy: Encoder | NoEncoder
    value: Encoder | NoEncoder


def encoder_for(
    env_spec: EnvSpec, config: DictConfig, owner: str, network: Network | None = None
) -> tuple[Encoder | None, EnvSpec]:
    """The encoder of `network`, or else of the settings, and the spec of the networks behind it."""
    name, choice = f"{owner}_encoder", config("encoder")
    if network is not None:
        encoder = Encoder(env_spec, name, network)
    elif choice == "flat" or (choice == "auto" and not has_images(env_spec.obs_space)):
        return None, env_spec
    else:
        encoder = _class_of(choice)(env_spec, name)
    return encoder, encoder.feature_spec


def or_none(encoder: Encoder | None, env_spec: EnvSpec) -> Encoder | NoEncoder:
    if encoder is None:
        return NoEncoder(env_spec)
    encoder.env_spec.check_fits(env_spec, f"The encoder {encoder.name}", "the algorithm")
    return encoder


def _class_of(choice: str) -> type[Encoder]:
    if ":" in choice:
        return import_class(choice, Encoder)
    if choice == SUPPLIED:
        raise InappropriateParameterSetting(
            "This run's encoder was given in Python. Pass it again: baconian.train(..., "
            "network=...), or baconian.resume(..., supply={'network': ...})."
        )
    return {"auto": ImageEncoder, "atari": AtariEncoder}[choice]
