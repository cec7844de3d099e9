"""Decompositions: each writes an op with simpler ops, once, for every pass and writer."""
