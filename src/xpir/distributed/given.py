"""Ranks that a cluster's mpiexec has started, each running the user's script or command."""

import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NoReturn

from mpi4py import MPI
from xdsl.dialects.builtin import ModuleOp

from xpir.distributed import mpi
from xpir.distributed.boundary import Boundary
from xpir.distributed.rank import ROLL_CALL_SECONDS, PerRank, Rank, overdue
from xpir.errors import XpirError
from xpir.runner import Settings

_WORLD = MPI.COMM_WORLD
_LONGEST_TURN = 5
"""The seconds for which a rank that has failed lets an earlier one report the same fault."""


def as_given_rank(command: Callable[[bool], int]) -> int:
    """Runs a command that every rank runs, so that one speaks and a failure ends them all.

    The command is told whether this rank is that one.
    """
    try:
        if not _WORLD.rank:
            return command(True)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            return command(False)
    except (XpirError, OSError, MemoryError) as error:
        if _WORLD.rank:  # unless the fault is this rank's alone, the first rank aborts meanwhile
            time.sleep(_LONGEST_TURN)
        _fail(str(error) or "out of memory")


def _abort() -> NoReturn:
    """Others may be waiting in a collective. An abort ends them too."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            stream.flush()
    time.sleep(0.1)  # for mpiexec to pass the message on
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI would add a message of its own
    _WORLD.Abort(1)


def _fail(message: str) -> NoReturn:
    """Ranks that fail alike wait their turn, and the first one's abort ends them."""
    time.sleep(min(0.2 * _WORLD.rank, _LONGEST_TURN))
    print(f"xpir: error: {message}", file=sys.__stderr__, flush=True)
    _abort()


class GivenRanks:
    """Every rank runs the user's script, and all of them get every answer."""

    def __init__(self, module: ModuleOp, weights: PerRank, settings: Settings) -> None:
        boundary, number = Boundary(module), _WORLD.rank
        if _WORLD.size != boundary.ranks:
            raise XpirError(
                f"the mesh has {boundary.ranks} ranks, but mpiexec started {_WORLD.size}; "
                f"use -n {boundary.ranks} or another mesh"
            )
        self._timeout, self._roll_call = settings.timeout, _WORLD.Dup()
        self._activity = mpi.Activity()
        with self._time_limit():
            groups = mpi.groups_for(boundary, self._activity)
        self._rank = Rank(module, number, groups, weights(number), settings)

    def call(self, method: str, arguments: PerRank) -> list[Any]:
        _require_main_thread()
        try:
            with self._time_limit():
                with self._activity.as_busy(True):
                    answer = getattr(self._rank, method)(*arguments(_WORLD.rank))
                return _WORLD.allgather(answer)
        except BaseException as error:  # the others may be waiting in a collective, so all must end
            _fail(f"rank {_WORLD.rank}: {str(error) or type(error).__name__}")

    def close(self) -> None:
        """They are not ours to end."""

    @contextmanager
    def _time_limit(self) -> Iterator[None]:
        if self._timeout is None:
            yield
            return
        timer = threading.Timer(self._timeout, self._name_the_late, [self._timeout])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _name_the_late(self, timeout: float) -> None:
        """Each rank that is waiting tells the others so."""
        ranks = range(_WORLD.size)
        waiting = not self._activity.busy
        sends = [self._roll_call.isend(None, rank) for rank in ranks if waiting]
        late, deadline = list(ranks), time.monotonic() + ROLL_CALL_SECONDS
        while time.monotonic() < deadline:
            MPI.Request.Testall(sends)
            late = [rank for rank in late if not self._roll_call.iprobe(rank)]
            time.sleep(0.05)
        _fail(overdue(late, timeout))


def _require_main_thread() -> None:
    if threading.current_thread() is not threading.main_thread():
        raise XpirError(
            "under mpiexec all ranks must make the same calls in the same order, which threads do "
            "not; use a sharded executor from the main thread"
        )
