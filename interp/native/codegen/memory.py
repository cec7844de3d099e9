"""The memory of the process. LLVM aborts when an allocation fails, so room is checked first."""

import ctypes
import math
import re
import sys
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def headroom(above_peak: bool = False) -> float:
    """Bytes left under Linux's limits: above what is in use, or above the most that has been."""
    used = {
        name: 1024 * int(size)
        for name, size in re.findall(r"Vm(\w+):\s+(\d+) kB", system_file("/proc/self/status"))
    }
    if not used.keys() >= {"Peak", "Size", "Data", "HWM", "RSS"}:
        return math.inf
    limits = dict(
        re.findall(r"Max (address space|data size) +(\d+)", system_file("/proc/self/limits"))
    )
    given_back = used["Peak"] - used["Size"] if above_peak else 0
    pairs = [
        (limits.get("address space", ""), used["Size"] + given_back),
        (limits.get("data size", ""), used["Data"] + given_back),
        *((system_file(path), used["HWM" if above_peak else "RSS"]) for path in _CONTAINER_LIMITS),
    ]
    return min((int(limit) - use for limit, use in pairs if _binds(limit)), default=math.inf)


@cache
def keep_freed_memory() -> None:
    """Spares each run the page faults of the memory that the one before has freed.

    glibc gives free memory back to the system once there is twice as much as the largest block
    that it has freed, up to 32 MiB. This block is never touched, so it costs none.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(31 << 20)))


def _binds(limit: str) -> bool:
    """The first version of control groups writes a huge number where there is no limit."""
    return limit.isdecimal() and int(limit) < 1 << 62


def system_file(path: str) -> str:
    """Empty where the system has no such file."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""
