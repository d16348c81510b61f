"""Model files: trained tensors with everything needed to rebuild their network."""

import argparse
import hashlib
import pickle
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import torch
from pydantic import BaseModel, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from geocount.bundled import bundled_folder
from geocount.errors import ModelError
from geocount.nets.adaptation import Adaptation
from geocount.nets.backbones import frozen_tensors
from geocount.nets.base import Network
from geocount.nets.lwdnet import LWDNet, LWDNetConfig
from geocount.nets.tasselnet import PAPER_CONFIG, TasselNetConfig, TasselNetV4

MODEL_FORMAT = 2
BUNDLED_MODELS = ("tasselnetv4", "lwdnet-wheat")
# Bundled too, but only as a start for `adapt` and `train`: it has no idea which plants are the crop.
BASE_MODEL = "lwdnet-base"


class ModelInfo(BaseModel, frozen=True):
    config: Annotated[TasselNetConfig | LWDNetConfig, Field(discriminator="network")]
    plant_size_m: float | None = None
    """The side of a plant's box on the ground, for a model that counts one species."""
    photograph_plant_px: float | None = None
    """That side in the photographs it was trained on, if they had to be resampled to suit the network."""


@dataclass(frozen=True)
class Model:
    name: str
    path: Path
    sha256: str
    info: ModelInfo
    adaptation: Adaptation | None = field(default=None, compare=False, repr=False)

    @property
    def needs_exemplars(self) -> bool:
        return isinstance(self.info.config, TasselNetConfig) and self.adaptation is None

    def load_network(self) -> Network:
        """The plain float32 network. Every tensor must come from the file or the backbone."""
        with torch.device("meta"):
            network = build_network(self.info.config)
        if _is_torch_file(self.path):
            tensors = _read_authors_checkpoint(self.path)
        else:
            with safe_open(self.path, "pt") as file:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        tensors = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}
        try:
            network.load_state_dict(frozen_tensors(network) | tensors, assign=True)
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip()[:160]
            raise ModelError(f"{self.path} does not fit its network ({cause}). Get a complete copy.") from error
        return network.eval()


def build_network(config: TasselNetConfig | LWDNetConfig) -> Network:
    return TasselNetV4(config) if isinstance(config, TasselNetConfig) else LWDNet(config)


def find_model(name_or_path: str | Path) -> Model:
    """Identify a bundled model, a file from `train` or `adapt`, or the TasselNetV4 authors' checkpoint."""
    name = str(name_or_path)
    bundled = name.lower() in (*BUNDLED_MODELS, BASE_MODEL)
    path = bundled_folder("models") / name.lower() / "weights.safetensors" if bundled else Path(name).expanduser()
    if not path.is_file():
        raise ModelError(f"There is no model '{name}'. Give {' or '.join(BUNDLED_MODELS)}, or a model file's path.")
    info, adaptation = (ModelInfo(config=PAPER_CONFIG), None) if _is_torch_file(path) else _read_metadata(path)
    with path.open("rb") as file:
        return Model(name, path.resolve(), hashlib.file_digest(file, "sha256").hexdigest(), info, adaptation)


def save_model(network: Network, info: ModelInfo, path: Path, adaptation: Adaptation | None = None) -> None:
    from_backbone = isinstance(info.config, TasselNetConfig) and info.config.frozen_depth > 0
    # Matrices halve the file at no cost; normalisation statistics need float32's range.
    tensors = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
        if not (from_backbone and name.startswith("trunk."))
    }
    metadata = {"geocount_format": str(MODEL_FORMAT), "info": info.model_dump_json()}
    if adaptation is not None:
        metadata["adaptation"] = adaptation.model_dump_json()
    partial = path.with_name(path.name + ".partial")
    # safetensors' own writer makes a file that only its owner can read.
    partial.write_bytes(save(tensors, metadata))
    partial.replace(path)


def _is_torch_file(path: Path) -> bool:
    return path.suffix != ".safetensors" and zipfile.is_zipfile(path)


def _read_metadata(path: Path) -> tuple[ModelInfo, Adaptation | None]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        version = int(metadata["geocount_format"])
        if version > MODEL_FORMAT:
            raise ModelError(f"{path} has model format {version}, which is newer than this geocount. Upgrade geocount.")
        adaptation = Adaptation.model_validate_json(metadata["adaptation"]) if "adaptation" in metadata else None
        return ModelInfo.model_validate_json(metadata["info"]), adaptation
    except (SafetensorError, KeyError, ValidationError) as error:
        raise ModelError(
            f"{path} is not a geocount model. Give a file from `train` or `adapt`, or the TasselNetV4 checkpoint."
        ) from error


def _read_authors_checkpoint(path: Path) -> dict[str, Tensor]:
    try:
        # Training scripts store their parsed options beside the weights; a Namespace only holds data.
        with torch.serialization.safe_globals([argparse.Namespace]):
            state = dict(torch.load(path, map_location="cpu", weights_only=True)["model"])
        exemplar_weight = state.pop("patch_embed_exemplar.proj.weight")
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path} holds pickled code, which geocount will not run. If you trust it, save only its weights: "
            "torch.save({'model': checkpoint['model']}, 'weights.pth')."
        ) from error
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{path} is not the TasselNetV4 authors' checkpoint. Check the --model path.") from error
    renamed = {
        "pos_embed": "trunk.pos_embed",
        "patch_embed.proj.weight": "trunk.patch_embed.proj.weight",
        "patch_embed.proj.bias": "trunk.patch_embed.proj.bias",
        "pos_embed_exemplar": "exemplar_position",
        "patch_embed_exemplar.proj.bias": "exemplar_embed.bias",
    }
    unused = ("scale_embeds.", "v_y.", "density_proj.")
    tensors = {renamed.get(name, name): tensor for name, tensor in state.items() if not name.startswith(unused)}
    return tensors | {"exemplar_embed.weight": exemplar_weight[:, :3], "scale_embed.weight": exemplar_weight[:, 3:]}
