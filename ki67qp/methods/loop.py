"""The only loop over tiles."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..geometry import Box

T = TypeVar("T")
# Called with the step's name, the tiles done and the tiles in all.
Progress = Callable[[str, int, int], None]

TILE_PX = 2048
MOST_DEFAULT_THREADS = 8


@dataclass(frozen=True)
class TileLoop:
    """How the work is divided. No setting here changes a result."""

    tile_px: int = TILE_PX
    threads: int | None = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.tile_px < 1 or (self.threads is not None and self.threads < 1):
            raise ValueError("tile_px and threads must be at least 1")

    @property
    def cores(self) -> int:
        """By default those that the process may use, which a cluster's scheduler limits."""
        allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        return self.threads or min(allowed or 1, MOST_DEFAULT_THREADS)

    def run(
        self,
        step: str,
        tiles: Sequence[Box],
        read: Callable[[Box], NDArray[np.uint8]],
        work: Callable[[Box, NDArray[np.uint8]], T],
    ) -> Iterator[T]:
        """Yield `work(tile, read(tile))` for each tile, in order.

        One thread more than may work at once reads ahead, so no more tiles than that are in memory.
        """
        threads = self.cores
        cores = threading.Semaphore(threads)

        def task(tile: Box) -> T:
            pixels = read(tile)
            with cores:
                return work(tile, pixels)

        pool = ThreadPoolExecutor(threads + 1)
        pending: deque[Future[T]] = deque()
        try:
            for done in range(len(tiles)):
                ahead = tiles[done + len(pending) : done + 4 * threads]
                pending.extend(pool.submit(task, tile) for tile in ahead)
                yield pending.popleft().result()
                if self.progress:
                    self.progress(step, done + 1, len(tiles))
        finally:
            pool.shutdown(cancel_futures=True)
