"""Turns the names and regions of Paddle's files into immutable values."""
