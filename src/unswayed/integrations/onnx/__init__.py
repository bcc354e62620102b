"""A model as one ONNX file, from prepared inputs to probabilities."""

from unswayed.integrations.onnx.export import export_onnx
from unswayed.integrations.onnx.inputs import onnx_inputs

__all__ = ["export_onnx", "onnx_inputs"]
