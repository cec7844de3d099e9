"""The ranks of one executor: processes that it launches, or those that a cluster has started."""

import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from importlib.util import find_spec
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn, cast

from xdsl.dialects.builtin import ModuleOp

from xpir import plugins
from xpir.distributed import given_rank
from xpir.distributed.boundary import Boundary
from xpir.distributed.rank import Rank
from xpir.errors import XpirError
from xpir.formats import mlir

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_STARTUP_SECONDS, _SHUTDOWN_SECONDS = 300, 5

PerRank = Callable[[int], Any]


def start(
    module: ModuleOp, weights: PerRank, settings: dict[str, Any]
) -> "LaunchedRanks | GivenRanks":
    if find_spec("mpi4py") is None:
        raise XpirError("running a sharded program needs MPI; install xpir with its extra [mpi]")
    return (LaunchedRanks if given_rank() is None else GivenRanks)(module, weights, settings)


def as_given_rank(command: Callable[[], int]) -> int:
    """Runs a command that every rank runs, so that one speaks and a failure ends them all."""
    if given_rank():
        with redirect_stdout(io.StringIO()), redirect_stderr(held := io.StringIO()):
            status = command()
        if status:  # unless the fault is this rank's alone, the first rank aborts meanwhile
            time.sleep(_SHUTDOWN_SECONDS)
            sys.stderr.write(held.getvalue())
    else:
        status = command()
    if status:
        _abort()
    return status


def _abort() -> NoReturn:
    """Others may be waiting in a collective. An abort ends them too."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            stream.flush()
    if find_spec("mpi4py"):
        from mpi4py import MPI

        time.sleep(0.1)  # for mpiexec to pass the message on
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI would add a message of its own
        MPI.COMM_WORLD.Abort(1)
    sys.exit(1)


class GivenRanks:
    """Every rank runs the user's script, and all of them get every answer."""

    def __init__(self, module: ModuleOp, weights: PerRank, settings: dict[str, Any]) -> None:
        from xpir.distributed import mpi

        self._world, boundary = mpi.MPI.COMM_WORLD, Boundary(module)
        if self._world.size != boundary.ranks:
            raise XpirError(
                f"the mesh has {boundary.ranks} ranks, but mpiexec started {self._world.size}; "
                f"use -n {boundary.ranks} or another mesh"
            )
        number = self._world.rank
        self._rank = Rank(module, number, mpi.groups_for(boundary), weights(number), **settings)

    def call(self, method: str, arguments: PerRank) -> list[Any]:
        try:
            answer = getattr(self._rank, method)(*arguments(self._world.rank))
        except Exception as error:  # the others may be waiting in a collective, so all must end
            # Ranks that fail alike wait their turn, and the first one's abort ends them.
            time.sleep(min(0.2 * self._world.rank, _SHUTDOWN_SECONDS))
            print(f"xpir: error: rank {self._world.rank}: {error}", file=sys.__stderr__, flush=True)
            _abort()
        return self._world.allgather(answer)

    def close(self) -> None:
        """They are not ours to end."""


class LaunchedRanks:
    """Processes under a local mpiexec. Each talks to us over a socket in a private folder."""

    def __init__(self, module: ModuleOp, weights: PerRank, settings: dict[str, Any]) -> None:
        count = Boundary(module).ranks
        cores = os.cpu_count() or 1
        threads = str(settings["threads"] or max(1, cores // count))
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, threads)
        if count > cores:  # else waiting ranks spin, and starve the working ones
            environment.setdefault("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1")
        mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which(
            "mpiexec"
        )
        if mpiexec is None:
            raise XpirError("there is no mpiexec; install xpir with its extra [mpi]")
        folder = Path(tempfile.mkdtemp(prefix="xpir-"))
        self._log = folder / "log"
        self._connections: dict[int, Connection] = {}
        self.process_ids: list[int] = []
        with socket.socket(socket.AF_UNIX) as listener, self._log.open("wb") as log:
            listener.bind(address := str(folder / "socket"))
            listener.listen(count)
            command = [
                mpiexec,
                "-n",
                str(count),
                sys.executable,
                "-P",
                "-m",
                "xpir.distributed.mpi",
                address,
                *map(str, plugins.loaded_files),
            ]
            self._mpiexec = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
            self.close = weakref.finalize(
                self, _shut_down, self._mpiexec, self._connections, self.process_ids, folder
            )
            self._or_close(self._accept, listener, count)
        text = mlir.to_text(module, locations=True)
        self._or_close(
            self._exchange, lambda rank: (text, weights(rank), settings | {"threads": int(threads)})
        )

    def call(self, method: str, arguments: PerRank) -> list[Any]:
        if not self.close.alive:
            raise XpirError("this executor's ranks have ended; make a new Executor")
        return self._or_close(self._exchange, lambda rank: (method, arguments(rank)))

    def _or_close(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except BaseException:
            self.close()
            raise

    def _accept(self, listener: socket.socket, count: int) -> None:
        deadline = time.monotonic() + _STARTUP_SECONDS
        while len(self.process_ids) < count:
            if wait([listener], 0.05):
                connection = Connection(listener.accept()[0].detach())
                with suppress(EOFError, OSError):
                    rank, process_id = connection.recv()
                    self._connections[rank] = connection
                    self.process_ids.append(process_id)
            elif self._mpiexec.poll() is not None or time.monotonic() > deadline:
                said = self._log.read_text(errors="replace").strip().splitlines() or [
                    "no reason given"
                ]
                raise XpirError(f"the ranks did not start: {said[-1]}")
        if len(self._connections) < count:
            raise XpirError(
                "mpiexec and mpi4py use different MPI libraries; install the extra [mpi]"
            )

    def _exchange(self, message: PerRank) -> list[Any]:
        waiting = {connection: rank for rank, connection in self._connections.items()}
        answers: dict[int, Any] = {}
        try:
            for rank, connection in self._connections.items():
                connection.send(message(rank))
            while waiting:
                ready = cast(Connection, wait(list(waiting))[0])
                rank = waiting.pop(ready)
                error, answers[rank] = ready.recv()
                if error:
                    raise XpirError(f"rank {rank}: {error}")
        except (EOFError, OSError):
            raise XpirError(
                "a rank died, and the others were stopped; check for lack of memory"
            ) from None
        return [answers[rank] for rank in sorted(answers)]


def _shut_down(
    mpiexec: subprocess.Popen[bytes],
    connections: dict[int, Connection],
    process_ids: list[int],
    folder: Path,
) -> None:
    """A rank exits when its socket closes, and mpiexec then ends the rest."""
    for connection in connections.values():
        connection.close()
    if not connections:
        mpiexec.terminate()
    try:
        mpiexec.wait(_SHUTDOWN_SECONDS if len(connections) > 1 else 1)
    except subprocess.TimeoutExpired:
        for process_id in process_ids:
            with suppress(ProcessLookupError):
                os.kill(process_id, signal.SIGKILL)
        mpiexec.terminate()
        mpiexec.wait()
    shutil.rmtree(folder, ignore_errors=True)
