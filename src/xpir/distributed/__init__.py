"""Runs a partitioned program on its mesh, one process for each rank."""
