"""Passes that merge several ops into one."""
