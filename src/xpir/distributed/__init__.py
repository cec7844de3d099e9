"""Runs a partitioned program on its mesh, one process for each rank."""

import os

_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")


def given_rank() -> int | None:
    """This process's rank, if an mpiexec has started it."""
    return next((int(os.environ[name]) for name in _RANK_VARIABLES if name in os.environ), None)
