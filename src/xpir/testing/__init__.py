"""Checks for your own passes and exports, to call from pytest."""

from xpir.testing.exported import verify_onnx
from xpir.testing.numerics import NumericsError, verify_numerics

__all__ = ["NumericsError", "verify_numerics", "verify_onnx"]
