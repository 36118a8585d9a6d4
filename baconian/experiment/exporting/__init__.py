"""`baconian.export`: a policy as a model that needs only TensorFlow, LiteRT or ONNX Runtime."""

from baconian.experiment.exporting.api import export

__all__ = ["export"]
