"""Running a network over batches of tiles, as fast as the device allows."""

import pickle
import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from geocount.engine.compiled import CompiledNetwork
from geocount.engine.exemplars import ExemplarCrops
from geocount.errors import ModelError, OptionError
from geocount.nets.base import Exemplars, Network, normalise
from geocount.nets.devices import check_device_name, choose_device, computing_in, half_precision_dtype, tune_attention
from geocount.nets.familiarity import Familiarity
from geocount.nets.tasselnet import TasselNetV4
from geocount.nets.weights import Model

BATCH_SIZES = {"cpu": 1, "cuda": 64}
COMPILE_FROM_TILES = 128
_loading = threading.Lock()
# For all models, because torch's precision settings are global.
_using_gpu = threading.Lock()
# A cluster's client sets these on its workers.
received_networks: dict[str, bytes] = {}
gpu_index = 0


@dataclass(frozen=True)
class RunnerSpec:
    """What a worker needs to build a runner. It holds no weights."""

    model: Model
    device: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        check_device_name(self.device)
        if self.precision not in ("auto", "float32"):
            raise OptionError(f"There is no precision '{self.precision}'. Give auto or float32.")

    def runner(self) -> "Runner":
        with _loading:
            return _load(self)


class Runner:
    def __init__(self, model: Model, device: torch.device, dtype: torch.dtype | None) -> None:
        received = received_networks.get(model.sha256)
        network: Network = pickle.loads(received) if received else model.load_network()
        self.network = network.for_inference().requires_grad_(False)
        if adapted := model.adaptation:
            self.network.familiarity = Familiarity(
                torch.from_numpy(adapted.prototypes.array), adapted.familiar_distance
            )
        self.network.to(device)
        self.device = device
        self.dtype = None if dtype == torch.bfloat16 and not self.network.tolerates_bfloat16 else dtype
        self.default_batch_size = BATCH_SIZES[device.type]
        tune_attention(self.network, self.dtype)
        if self.dtype == torch.float16:
            self.network.store_in_float16()
        # One thread computes, with every core or the whole GPU, while the others read.
        self._computing = _using_gpu if device.type == "cuda" else threading.Lock()
        self.exemplars = lru_cache(maxsize=32)(self._encode)
        self._compiled = lru_cache(maxsize=4)(self._compile)

    def repays_compiling(self, tiles: int) -> bool:
        return self.device.type == "cpu" and tiles >= COMPILE_FROM_TILES

    def describe(self, compiled: bool) -> str:
        precision = str(self.dtype or torch.float32).removeprefix("torch.")
        return f"{self.device.type}, {'OpenVINO' if compiled else 'torch'}, {precision}"

    def _encode(self, crops: ExemplarCrops | None) -> Exemplars | None:
        """Once for all tiles."""
        if crops is None or not isinstance(self.network, TasselNetV4):
            return None
        pixels, sizes_wh = (torch.tensor(part, device=self.device)[None] for part in (crops.pixels, crops.sizes_wh))
        with computing_in(None, self.device):
            return self.network.encode_exemplars(normalise(pixels), sizes_wh)

    def _compile(self, crops: ExemplarCrops | None) -> CompiledNetwork:
        return CompiledNetwork(self.network, self.exemplars(crops), bfloat16=self.dtype is not None)

    def run(self, tiles: list[np.ndarray], crops: ExemplarCrops | None, batch_size: int, compiled: bool) -> np.ndarray:
        """`Network.maps` of tiles of bytes (y, x, 3)."""
        staged = torch.empty(
            (len(tiles), 3, *tiles[0].shape[:2]), dtype=torch.uint8, pin_memory=self.device.type == "cuda"
        )
        np.stack([np.moveaxis(tile, -1, 0) for tile in tiles], out=staged.numpy())
        with self._computing:
            if compiled:
                finish = self._compiled(crops).start(staged)
            else:
                exemplars = self.exemplars(crops)
                finish = torch.cat([self._run_batch(exemplars, batch) for batch in staged.split(batch_size)]).numpy
        # Waiting outside the lock lets the next block's tiles queue up behind these.
        maps = finish()
        if not np.isfinite(maps).all():
            raise ModelError(f"The network overflowed on {self.describe(compiled)}. Add --precision float32.")
        return maps

    def _run_batch(self, exemplars: Exemplars | None, batch: Tensor) -> Tensor:
        try:
            with computing_in(self.dtype, self.device):
                pixels = batch.to(self.device, non_blocking=True).permute(0, 2, 3, 1).contiguous()
                return self.network.maps(normalise(pixels), exemplars).cpu()
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
        return torch.cat([self._run_batch(exemplars, half) for half in batch.chunk(2)])


@lru_cache(maxsize=6)
def _load(spec: RunnerSpec) -> Runner:
    device = choose_device(spec.device)
    device = torch.device("cuda", gpu_index) if device.type == "cuda" else device
    return Runner(spec.model, device, half_precision_dtype(device) if spec.precision == "auto" else None)
