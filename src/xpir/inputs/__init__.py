"""Samples from files: pictures, and the preprocessing that makes feeds of them."""
