"""Ranks as threads of this process, so that thousands of sharded cases take seconds."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from xpir.distributed.boundary import Boundary
from xpir.distributed.rank import Rank


class ThreadGroup:
    def __init__(self, rank, board, barrier):
        self.rank, self.size, self.board, self.barrier = rank, len(board), board, barrier

    def all_gather(self, part):
        self.board[self.rank] = part
        self.barrier.wait()
        parts = [each.copy() for each in self.board]
        self.barrier.wait()
        return parts

    def all_reduce(self, flat, reduction):
        return getattr(np.stack(self.all_gather(flat)), reduction)(0).astype(flat.dtype)

    def reduce_scatter(self, flat, counts):
        return np.split(self.all_reduce(flat, "sum"), np.cumsum(counts)[:-1])[self.rank]

    def all_to_all(self, parts):
        return [sent[self.rank] for sent in self.all_gather([part.copy() for part in parts])]


class ThreadedRanks:
    """Stands in for `launch.start`."""

    def __init__(self, module, weights, settings):
        boundary = Boundary(module)
        self.count, self.meetings = boundary.ranks, {}

        def groups(rank):
            here = boundary.coordinates(rank)
            for index, (axis, size) in enumerate(boundary.mesh.items()):
                line = (axis, *here[:index], *here[index + 1 :])
                meeting = self.meetings.setdefault(line, ([None] * size, threading.Barrier(size)))
                yield axis, ThreadGroup(here[index], *meeting)

        joined = [dict(groups(rank)) for rank in range(self.count)]
        self.ranks = self.each(lambda n: Rank(module, n, joined[n], weights(n), settings))

    def call(self, method, arguments):
        return self.each(lambda n: getattr(self.ranks[n], method)(*arguments(n)))

    def each(self, action):
        def guarded(rank):
            try:
                return action(rank)
            except threading.BrokenBarrierError:
                return None  # another rank has the error to report
            except Exception:
                for _, barrier in self.meetings.values():
                    barrier.abort()
                raise

        with ThreadPoolExecutor(self.count) as pool:
            return list(pool.map(guarded, range(self.count)))
