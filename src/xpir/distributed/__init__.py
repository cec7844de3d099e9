"""Runs a partitioned program on its mesh, one process for each rank."""

import os

_RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")


def started_by_mpiexec() -> bool:
    return any(name in os.environ for name in _RANK_VARIABLES)
