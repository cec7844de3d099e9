"""Collectives on MPI, and the main function of a rank that xpir has launched."""

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

from xpir import plugins
from xpir.dialects.core.types import Array
from xpir.distributed.boundary import Boundary
from xpir.distributed.rank import Rank
from xpir.errors import XpirError
from xpir.formats import mlir


class Activity:
    """Tells a rank that hangs from those that wait for it."""

    busy = False

    @contextmanager
    def as_busy(self, busy: bool) -> Iterator[None]:
        before, self.busy = self.busy, busy
        try:
            yield
        finally:
            self.busy = before


class MpiGroup:
    def __init__(self, communicator: Any, activity: Activity) -> None:
        self._communicator, self._activity = communicator, activity
        self.rank: int = communicator.rank
        self.size: int = communicator.size

    def all_reduce(self, flat: Array, reduction: str) -> Array:
        result = np.empty_like(flat)
        with self._activity.as_busy(False):
            self._communicator.Allreduce(flat, result, MPI.SUM if reduction == "sum" else MPI.MAX)
        return result

    def reduce_scatter(self, flat: Array, counts: Sequence[int]) -> Array:
        result = np.empty(counts[self.rank], flat.dtype)
        with self._activity.as_busy(False):
            self._communicator.Reduce_scatter(flat, result, counts)
        return result

    def all_gather(self, part: Array) -> list[Array]:
        with self._activity.as_busy(False):
            return self._communicator.allgather(part)

    def all_to_all(self, parts: Sequence[Array]) -> list[Array]:
        with self._activity.as_busy(False):
            return self._communicator.alltoall(parts)


def groups_for(boundary: Boundary, activity: Activity) -> dict[str, MpiGroup]:
    world = MPI.COMM_WORLD
    if world.size != boundary.ranks:
        raise XpirError(
            f"the mesh has {boundary.ranks} ranks, but MPI has {world.size}; "
            "use the mpiexec of the MPI library that mpi4py loads"
        )
    here, sizes = boundary.coordinates(world.rank), tuple(boundary.mesh.values())
    groups: dict[str, MpiGroup] = {}
    for index, axis in enumerate(boundary.mesh):
        first = np.ravel_multi_index([*here[:index], 0, *here[index + 1 :]], sizes)
        groups[axis] = MpiGroup(world.Split(int(first), here[index]), activity)
    return groups


def _report(address: str, activity: Activity) -> None:
    """Says whether the rank is busy. If the launcher hangs up or dies, it ends even a busy one."""
    with suppress(EOFError, OSError), Client(address) as launcher:
        launcher.send(("control", MPI.COMM_WORLD.rank, os.getpid()))
        while True:
            launcher.recv()
            launcher.send(activity.busy)
    os._exit(1)


def serve(address: str, *plugin_files: str) -> None:
    """Answers the launcher's requests until it hangs up. Any failure is reported to it."""
    activity = Activity()
    threading.Thread(target=_report, args=(address, activity), daemon=True).start()
    with Client(address) as launcher:
        number = MPI.COMM_WORLD.rank
        launcher.send(("data", number, os.getpid()))
        try:
            text, weights, settings = launcher.recv()
            plugins.load_installed()
            for file in plugin_files:
                plugins.load_file(Path(file))
            module = mlir.parse(text, "the sharded program", check=False)
            groups = groups_for(Boundary(module), activity)
            with activity.as_busy(True):
                rank = Rank(module, number, groups, weights, settings)
            launcher.send((None, None))
            while True:
                method, arguments = launcher.recv()
                with activity.as_busy(True):
                    answer = getattr(rank, method)(*arguments)
                launcher.send((None, answer))
        except (EOFError, ConnectionError):
            pass
        except Exception as error:
            launcher.send((str(error) if isinstance(error, XpirError) else repr(error), None))
            launcher.poll(None)
    os._exit(1)  # without waiting for the others; mpiexec then ends those that are in a collective


if __name__ == "__main__":
    serve(*sys.argv[1:])
