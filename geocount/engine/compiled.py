"""A network compiled by OpenVINO, the fastest CPU runtime measured. Compiling takes seconds, so only large jobs do."""

import io
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from queue import SimpleQueue
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from geocount.nets.base import Exemplars, Network, normalise

CONVERTER = "openvino.tools.ovc"
# torch's exporter keeps its state in globals.
_exporting = threading.Lock()


def _import_openvino() -> ModuleType:
    """OpenVINO's converter reports to Intel as soon as it is imported. It is optional, so keep it out."""
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[CONVERTER] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    finally:
        del sys.modules[CONVERTER]


class _BytesToMaps(nn.Module):
    def __init__(self, network: Network, exemplars: Exemplars | None) -> None:
        super().__init__()
        self.network, self.exemplars = network, exemplars

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network.maps(normalise(pixels.float().permute(0, 2, 3, 1)), self.exemplars)


class CompiledNetwork:
    """The exemplars are built in. Tiles run side by side, one per core."""

    def __init__(self, network: Network, exemplars: Exemplars | None, bfloat16: bool) -> None:
        module = _BytesToMaps(network.for_export(), exemplars).eval()
        example = torch.zeros((1, 3, network.config.tile_px, network.config.tile_px), dtype=torch.uint8)
        graph = io.BytesIO()
        # Tracing warns of each Python value that it fixes, and fixing them is the point.
        with _exporting, warnings.catch_warnings(action="ignore"), torch.no_grad():
            module(example)  # Caches the resampled position embedding, which ONNX cannot compute.
            torch.onnx.export(module, (example,), graph, dynamo=False, opset_version=18)  # type: ignore[arg-type]
        openvino = _import_openvino()
        # OpenVINO builds its table of dtypes on first use, and deadlocks if two threads do so at once.
        openvino.Type.u8.to_dtype()
        core, threads = openvino.Core(), torch.get_num_threads()
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": str(threads),
            # Several workers on one machine would otherwise pin themselves to the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = core.compile_model(core.read_model(graph.getvalue()), "CPU", settings)
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(threads):
            self._idle.put(compiled.create_infer_request())
        self._pool = ThreadPoolExecutor(threads)

    def start(self, tiles: Tensor) -> Callable[[], np.ndarray]:
        """Queue tiles of bytes (tiles, 3, y, x). The result waits for their maps."""
        pending = [self._pool.submit(self._infer, tile[None]) for tile in tiles.numpy()]
        return lambda: np.stack([tile.result() for tile in pending])

    def _infer(self, tile: np.ndarray) -> np.ndarray:
        request = self._idle.get()
        try:
            return request.infer([tile], share_inputs=True)[0][0]
        finally:
            self._idle.put(request)
