"""`baconian.export`: a policy as a model that needs only TensorFlow, or only LiteRT."""

from baconian.experiment.exporting.api import export

__all__ = ["export"]
