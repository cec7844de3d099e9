"""The padding family."""
