"""Pretrained backbones, from the Hugging Face hub or from a folder."""

import os
import re
from pathlib import Path

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from torch import Tensor

from geocount.errors import ModelError
from geocount.nets.base import Network
from geocount.nets.tasselnet import TasselNetV4

FOLDER_VARIABLE = "GEOCOUNT_BACKBONES"
WEIGHTS_FILE = "model.safetensors"
MOBILENET = "timm/mobilenetv3_small_100.lamb_in1k"


def backbone_file(repository: str) -> Path:
    if folder := os.environ.get(FOLDER_VARIABLE):
        path = Path(folder, repository, WEIGHTS_FILE)
        if not path.is_file():
            raise ModelError(
                f"{FOLDER_VARIABLE} is set, but {path} does not exist. "
                f"Save https://huggingface.co/{repository}/resolve/main/{WEIGHTS_FILE} there, or unset the variable."
            )
        return path
    cached = try_to_load_from_cache(repository, WEIGHTS_FILE)
    if isinstance(cached, str):
        return Path(cached)
    try:
        # This fails at once when offline, where the download would retry aloud for half a minute.
        get_hf_file_metadata(hf_hub_url(repository, WEIGHTS_FILE))
        return Path(hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # The hub's errors share no base class across its HTTP clients.
        raise ModelError(
            f"Cannot download the backbone {repository} ({type(error).__name__}). Connect to the internet once, or "
            f"save https://huggingface.co/{repository}/resolve/main/{WEIGHTS_FILE} as "
            f"FOLDER/{repository}/{WEIGHTS_FILE} and set {FOLDER_VARIABLE}=FOLDER."
        ) from error


def _read(repository: str) -> dict[str, Tensor]:
    path = backbone_file(repository)
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ModelError(f"The backbone {path} is damaged ({error}). Delete it and download it again.") from error


def frozen_tensors(network: Network) -> dict[str, Tensor]:
    """The part of the network's state that comes from its backbone and is left out of model files."""
    if not isinstance(network, TasselNetV4) or network.config.frozen_depth == 0:
        return {}
    names = network.trunk.state_dict()
    return {f"trunk.{name}": tensor for name, tensor in _read(network.config.backbone).items() if name in names}


def initialise_from_backbone(network: Network) -> None:
    """Give a new network its pretrained starting point."""
    if not isinstance(network, TasselNetV4):
        tensors = _read(MOBILENET)
    else:
        config, tensors = network.config, {}
        pretrained = _read(config.backbone)
        if config.frozen_depth == 0:
            pretrained = _mae_to_timm(pretrained, config.position_grid)
            for kind in ("weight", "bias"):
                tensors[f"exemplar_embed.{kind}"] = pretrained[f"patch_embed.proj.{kind}"]
        for name, tensor in pretrained.items():
            block = re.fullmatch(r"blocks\.(\d+)\.(.+)", name)
            if block and int(block[1]) >= config.frozen_depth:
                tensors[f"blocks.{int(block[1]) - config.frozen_depth}.{block[2]}"] = tensor
            else:
                tensors[f"trunk.{name}"] = tensor
    network.load_state_dict(tensors, strict=False)


def _mae_to_timm(mae: dict[str, Tensor], position_grid: int) -> dict[str, Tensor]:
    positions = mae["vit.embeddings.position_embeddings"][:, 1:]
    tensors = {"pos_embed": resample_abs_pos_embed(positions, [position_grid] * 2, num_prefix_tokens=0)}
    layers = {
        "norm1": ["layernorm_before"],
        "attn.qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
        "attn.proj": ["attention.output.dense"],
        "norm2": ["layernorm_after"],
        "mlp.fc1": ["intermediate.dense"],
        "mlp.fc2": ["output.dense"],
    }
    for kind in ("weight", "bias"):
        tensors[f"patch_embed.proj.{kind}"] = mae[f"vit.embeddings.patch_embeddings.projection.{kind}"]
        for index in range(12):
            for name, parts in layers.items():
                pieces = [mae[f"vit.encoder.layer.{index}.{part}.{kind}"] for part in parts]
                tensors[f"blocks.{index}.{name}.{kind}"] = torch.cat(pieces)
    return tensors
