"""Rewrites layers to take 8-bit weights and activations, as a recipe says."""
