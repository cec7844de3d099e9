"""Launches the ranks of one executor, and talks to them."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from multiprocessing.connection import Connection, wait
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from xdsl.dialects.builtin import ModuleOp

from xpir import plugins
from xpir.distributed import started_by_mpiexec
from xpir.distributed.boundary import Boundary
from xpir.distributed.rank import ROLL_CALL_SECONDS, PerRank, overdue
from xpir.errors import XpirError
from xpir.formats import mlir
from xpir.runner import Settings

if TYPE_CHECKING:
    from xpir.distributed.given import GivenRanks

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_STARTUP_SECONDS, _SHUTDOWN_SECONDS = 300, 5
_LONGEST_TEMPORARY_FOLDER = 80
"""In bytes. With the names inside it, a socket's path must fit in 104."""

_Request: TypeAlias = tuple[PerRank, SimpleQueue[list[Any] | Exception]]
"""Each rank's message, and where their answers go."""


def start(module: ModuleOp, weights: PerRank, settings: Settings) -> LaunchedRanks | GivenRanks:
    require_mpi()
    if not started_by_mpiexec():
        return LaunchedRanks(module, weights, settings)
    from xpir.distributed.given import GivenRanks  # importing it joins the other ranks

    return GivenRanks(module, weights, settings)


def require_mpi() -> None:
    if find_spec("mpi4py") is None:
        raise XpirError("running a sharded program needs MPI; install xpir with its extra [mpi]")


@dataclass
class _Job:
    """What must be ended or removed with the ranks."""

    folder: Path
    mpiexec: subprocess.Popen[bytes] | None = None
    process_ids: dict[int, int] = field(default_factory=dict[int, int])
    controls: dict[int, Connection] = field(default_factory=dict[int, Connection])
    """On these the ranks say whether they are busy."""
    requests: SimpleQueue[_Request | None] = field(default_factory=SimpleQueue[_Request | None])

    def kill(self, ranks: list[int]) -> None:
        for rank in ranks:
            with suppress(ProcessLookupError):
                os.kill(self.process_ids[rank], signal.SIGKILL)

    def shut_down(self) -> None:
        """A rank exits when its control connection closes, and mpiexec then ends the rest."""
        self.requests.put(None)
        for connection in self.controls.values():
            connection.close()
        if self.mpiexec:
            if not self.controls:
                self.mpiexec.terminate()
            try:
                self.mpiexec.wait(_SHUTDOWN_SECONDS if len(self.controls) > 1 else 1)
            except subprocess.TimeoutExpired:
                self.kill(list(self.process_ids))
                self.mpiexec.terminate()
                self.mpiexec.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class LaunchedRanks:
    """Processes under a local mpiexec. Each talks to us over a socket in a private folder.

    A thread of its own does the talking. So the caller can stop waiting, on Ctrl-C or at the time
    limit, without leaving a message half sent.
    """

    def __init__(self, module: ModuleOp, weights: PerRank, settings: Settings) -> None:
        count = Boundary(module).ranks
        threads = settings.threads or max(1, (os.cpu_count() or 1) // count)
        self._timeout = settings.timeout
        self._job = _Job(_private_folder())
        self.close = weakref.finalize(self, self._job.shut_down)
        try:
            connections = self._launch(count, threads)
            arguments = (connections, self._job.requests)
            threading.Thread(target=_talk, args=arguments, daemon=True).start()
            text, own = mlir.to_text(module, locations=True), replace(settings, threads=threads)
            timeout = self._timeout and max(self._timeout, _STARTUP_SECONDS)
            self._ask(lambda rank: (text, weights(rank), own), timeout)
        except BaseException:
            self.close()
            raise

    @property
    def process_ids(self) -> list[int]:
        """By rank."""
        return [process_id for _, process_id in sorted(self._job.process_ids.items())]

    def call(self, method: str, arguments: PerRank) -> list[Any]:
        if not self.close.alive:
            raise XpirError("this executor's ranks have ended; make a new Executor")
        return self._ask(lambda rank: (method, arguments(rank)), self._timeout)

    def _launch(self, count: int, threads: int) -> dict[int, Connection]:
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
        if count > (os.cpu_count() or 1):  # else waiting ranks spin, and starve the working ones
            environment.setdefault("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1")
        ours = shutil.which("mpiexec", path=sysconfig.get_path("scripts"))
        if (mpiexec := ours or shutil.which("mpiexec")) is None:
            raise XpirError("there is no mpiexec; install xpir with its extra [mpi]")
        address, log = str(self._job.folder / "socket"), self._job.folder / "log"
        rank = [sys.executable, "-P", "-m", "xpir.distributed.mpi", address]
        with socket.socket(socket.AF_UNIX) as listener, log.open("wb") as output:
            listener.bind(address)
            listener.listen(2 * count)
            self._job.mpiexec = subprocess.Popen(
                [mpiexec, "-n", str(count), *rank, *map(str, plugins.loaded_files)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
            return self._accept(listener, count, self._job.mpiexec, log)

    def _accept(
        self, listener: socket.socket, count: int, mpiexec: subprocess.Popen[bytes], log: Path
    ) -> dict[int, Connection]:
        """Each rank connects twice: for data, and for control."""
        connections = {"data": dict[int, Connection](), "control": self._job.controls}
        accepted: list[Connection] = []
        deadline = time.monotonic() + _STARTUP_SECONDS
        while len(accepted) < 2 * count:
            if wait([listener], 0.05):
                connection = Connection(listener.accept()[0].detach())
                with suppress(EOFError, OSError):
                    purpose, rank, process_id = connection.recv()
                    connections[purpose][rank] = connection
                    self._job.process_ids[rank] = process_id
                    accepted.append(connection)
            elif mpiexec.poll() is not None or time.monotonic() > deadline:
                said = log.read_text(errors="replace").strip().splitlines() or ["no reason given"]
                raise XpirError(f"the ranks did not start: {said[-1]}")
        if len(connections["data"]) < count:
            raise XpirError(
                "mpiexec and mpi4py use different MPI libraries; install the extra [mpi]"
            )
        return connections["data"]

    def _ask(self, message: PerRank, timeout: float | None) -> list[Any]:
        reply = SimpleQueue[list[Any] | Exception]()
        self._job.requests.put((message, reply))
        try:
            outcome = reply.get(timeout=timeout)
        except Empty:
            late = self._late_ranks()
            self._job.kill(late)
            outcome = XpirError(overdue(late, timeout or 0))
        if isinstance(outcome, Exception):
            self.close()
            raise outcome
        return outcome

    def _late_ranks(self) -> list[int]:
        """Those that are computing, or that do not say."""
        late = set(self._job.controls)
        deadline = time.monotonic() + ROLL_CALL_SECONDS
        for connection in self._job.controls.values():
            with suppress(OSError):
                connection.send(None)
        for rank, connection in self._job.controls.items():
            with suppress(EOFError, OSError):
                if connection.poll(max(0, deadline - time.monotonic())) and not connection.recv():
                    late.remove(rank)
        return sorted(late)


def _private_folder() -> Path:
    fits = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER
    return Path(tempfile.mkdtemp(prefix="xpir-", dir=None if fits else "/tmp"))


def _talk(connections: dict[int, Connection], requests: SimpleQueue[_Request | None]) -> None:
    """After a failure the ranks are out of step, so that is the answer to all later requests."""
    failure = None
    while request := requests.get():
        try:
            request[1].put(failure or _exchange(connections, request[0]))
        except Exception as error:
            request[1].put(failure := error)
        del request  # it holds the feeds
    for connection in connections.values():
        connection.close()


def _exchange(connections: dict[int, Connection], message: PerRank) -> list[Any]:
    waiting = {connection: rank for rank, connection in connections.items()}
    answers: dict[int, Any] = {}
    try:
        for rank, connection in connections.items():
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
