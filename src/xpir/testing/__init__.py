"""Checks for your own passes, to call from pytest."""

from xpir.testing.numerics import NumericsError, verify_numerics

__all__ = ["NumericsError", "verify_numerics"]
