"""Turns a program into one that a given Paddle can load."""

from xpir.lowering.legacy.exporter import to_legacy
from xpir.lowering.pir.exporter import to_text as to_json

__all__ = ["to_json", "to_legacy"]
