"""Calibrates layers for 8 bits, and offers them to the search."""
