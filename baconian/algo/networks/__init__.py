"""What policies, value functions and encoders are built on."""

from baconian.algo.networks.keras_rows import KerasLayers

__all__ = ["KerasLayers"]  # Checkpoints name a class by the package that exports it.
