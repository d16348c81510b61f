"""A network captured as a CUDA graph.

Launched one by one, each of its hundreds of kernels would wait for the interpreter behind the threads that read.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor


@cache
def _stream_of(device: torch.device) -> torch.cuda.Stream:
    """cuBLAS keeps a workspace for each stream that it has met."""
    return torch.cuda.Stream(device)


class CapturedNetwork:
    """`maps` takes bytes (batch, 3, y, x) on the device, and must never wait for a value from it."""

    def __init__(self, maps: Callable[[Tensor], Tensor], tile_px: int, batch_size: int, device: torch.device) -> None:
        self._stream, self._graph = _stream_of(device), torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.device(device), torch.cuda.stream(self._stream):
            self._pixels = torch.zeros((batch_size, 3, tile_px, tile_px), dtype=torch.uint8, device=device)
            maps(self._pixels)  # Libraries load and choose their kernels on first use, which cannot be captured.
            # Other threads go on pinning memory meanwhile.
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._maps = maps(self._pixels)

    def start(self, tiles: Tensor) -> Callable[[], np.ndarray]:
        """Queue tiles of bytes (tiles, 3, y, x) from pinned memory. The result waits for their maps."""
        maps = torch.empty((len(tiles), *self._maps.shape[1:]), dtype=self._maps.dtype, pin_memory=True)
        done = torch.cuda.Event(blocking=True)
        with torch.cuda.stream(self._stream):
            for batch, its_maps in zip(tiles.split(len(self._pixels)), maps.split(len(self._pixels)), strict=True):
                self._pixels[: len(batch)].copy_(batch, non_blocking=True)
                self._graph.replay()
                its_maps.copy_(self._maps[: len(batch)], non_blocking=True)
            done.record()

        def wait() -> np.ndarray:
            done.synchronize()
            return maps.numpy()

        return wait
