"""Paddle's ops that xpir has no op for, written with those that it has as a file is read."""
