"""The vision family."""
