"""TasselNetV4: exemplar and image tokens attend together, and a local counter reads the result."""

import math
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

from geocount.nets.base import Exemplars, Network, NetworkConfig, scale_softplus
from geocount.nets.counters import CellCounter, WindowCounter, normalise_by_guide, window_sums
from geocount.nets.devices import full_precision

# The authors measure exemplars in units of their 384 px tile.
SIZE_UNIT_PX = 384


class TasselNetConfig(NetworkConfig):
    """The defaults are the small DINOv2 network; `PAPER_CONFIG` is the authors' ViT-B."""

    network: Literal["tasselnetv4"] = "tasselnetv4"
    tile_px: int = 336
    overlap_px: int = 42
    cell_px: int = 7
    plant_px: float = 30
    plant_px_range: tuple[float, float] = (21, 42)

    backbone: str = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
    patch_px: int = 14
    width: int = 384
    heads: int = 6
    position_grid: int = 37
    registers: int = 4
    """With any registers there is a class token too, as in DINOv2."""
    layer_scale: bool = True
    frozen_depth: int = 7
    """Backbone blocks that see image and exemplars apart, never train, and are not stored in a model file."""
    joint_depth: int = 3

    exemplar_px: int = 70
    exemplar_context: float = 2.0
    """The side of an exemplar's crop over the side of its box."""
    exemplar_grid: int = 3
    """Tokens per side that are kept from the middle of the crop."""
    nominal_shots: int | None = 3
    """Any number of exemplars draws as much attention as this many."""
    match: Literal["attention", "cosine"] = "cosine"
    counter: Literal["window", "cell"] = "cell"
    blocks_px: tuple[int, ...] = (56,)

    def block_px(self, longest_side_px: float) -> int:
        """The counter to use: the first whose window is larger than every exemplar."""
        *smaller, largest = self.blocks_px
        return next((block for block in smaller if block > longest_side_px), largest)

    def margin_px(self, longest_exemplar_px: float) -> int:
        return self.block_px(longest_exemplar_px) - self.patch_px if self.counter == "window" else self.cell_px


PAPER_CONFIG = TasselNetConfig(
    tile_px=384,
    overlap_px=64,
    cell_px=16,
    plant_px=40,
    plant_px_range=(12, 192),
    whole_plants=False,
    backbone="facebook/vit-mae-base",
    patch_px=16,
    width=768,
    heads=12,
    position_grid=24,
    registers=0,
    layer_scale=False,
    frozen_depth=0,
    joint_depth=12,
    exemplar_px=64,
    exemplar_context=1.0,
    exemplar_grid=4,
    nominal_shots=None,
    match="attention",
    counter="window",
    blocks_px=(32, 64, 128),
)


class Prediction(NamedTuple):
    cells: Tensor
    """Plants per cell."""
    redundant: Tensor
    """Plants per counting window."""
    match: Tensor
    """How much each token resembles the exemplars."""


class WhollyHalfBlock(nn.Module):
    """Autocast keeps the tokens between layers in float32, and moving those takes longer than the arithmetic."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        for layer, scale in ((block.attn.proj, block.ls1), (block.mlp.fc2, block.ls2)):
            layer.weight.data, layer.bias.data = scale(layer.weight.T).T.contiguous(), scale(layer.bias)
        block.ls1 = block.ls2 = nn.Identity()
        self.block = block.half()
        self.attn, self.norm1 = block.attn, block.norm1

    def forward(self, tokens: Tensor, attn_mask: Tensor | None = None) -> Tensor:
        with torch.autocast(tokens.device.type, enabled=False):
            return self.block(tokens.half(), attn_mask=None if attn_mask is None else attn_mask.half())


def _blocks(config: TasselNetConfig, depth: int) -> nn.ModuleList:
    norm: Any = partial(nn.LayerNorm, eps=1e-6)
    scale = 1.0 if config.layer_scale else None
    return nn.ModuleList(
        Block(config.width, config.heads, qkv_bias=True, init_values=scale, norm_layer=norm) for _ in range(depth)
    )


class Trunk(nn.Module):
    """Turns pixels into tokens, before image and exemplars meet. The tensor names are timm's."""

    def __init__(self, config: TasselNetConfig) -> None:
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, config.width, config.patch_px, config.patch_px)})
        self.pos_embed = nn.Parameter(torch.zeros(1, config.position_grid**2, config.width))
        self.prefix_tokens = config.registers + 1 if config.registers else 0
        if config.registers:
            self.cls_token = nn.Parameter(torch.zeros(1, 1, config.width))
            self.reg_token = nn.Parameter(torch.zeros(1, config.registers, config.width))
        self.blocks = _blocks(config, config.frozen_depth)
        self._frozen_positions: dict[tuple[int, int, torch.device], Tensor] = {}

    def _positions(self, rows: int, columns: int) -> Tensor:
        key = (rows, columns, self.pos_embed.device)
        if key in self._frozen_positions:
            return self._frozen_positions[key]
        with full_precision(self.pos_embed):
            positions = resample_abs_pos_embed(self.pos_embed, [rows, columns], num_prefix_tokens=0)
        if len(self.blocks):
            self._frozen_positions[key] = positions
        return positions

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](images)
        tokens = patches.flatten(2).transpose(-1, -2) + self._positions(*map(int, patches.shape[2:]))
        if self.prefix_tokens:
            prefix = torch.cat([self.cls_token, self.reg_token], dim=1)
            tokens = torch.cat([prefix.expand(len(tokens), -1, -1), tokens], dim=1)
        for block in self.blocks:
            tokens = block(tokens)
        return tokens


class TasselNetV4(Network):
    config: TasselNetConfig

    def __init__(self, config: TasselNetConfig) -> None:
        super().__init__()
        self.config = config
        # Without the pull towards whole plants, rounding shows in the counts.
        self.tolerates_bfloat16 = config.whole_plants
        self.trunk = Trunk(config).requires_grad_(config.frozen_depth == 0)
        if config.frozen_depth == 0:
            self.exemplar_embed = nn.Conv2d(3, config.width, config.patch_px, config.patch_px)
        self.scale_embed = nn.Conv2d(1, config.width, config.patch_px, config.patch_px, bias=False)
        nn.init.zeros_(self.scale_embed.weight)
        self.exemplar_position = nn.Parameter(0.02 * torch.randn(1, config.exemplar_grid**2, config.width))
        self.blocks = _blocks(config, config.joint_depth)
        self.norm = nn.LayerNorm(config.width, eps=1e-6)
        channels = config.width + (1 if config.match == "attention" else 4)
        self.counter = nn.ModuleDict(
            {
                str(block_px): WindowCounter(channels, block_px // config.patch_px)
                if config.counter == "window"
                else CellCounter(channels, config.patch_px)
                for block_px in config.blocks_px
            }
        )

    def encode(self, images: Tensor) -> Tensor:
        return self.trunk(images)

    def encode_exemplars(self, crops: Tensor, sizes_wh: Tensor) -> Exemplars:
        """Encode normalised crops (batch, shots, 3, exemplar_px, exemplar_px) whose boxes measure `sizes_wh`."""
        images = crops.flatten(0, 1)
        if self.config.frozen_depth == 0:
            tokens = self.exemplar_embed(images).flatten(2).transpose(-1, -2)
        else:
            tokens = self.trunk(images)[:, self.trunk.prefix_tokens :].float()
        side, kept = self.config.exemplar_px // self.config.patch_px, self.config.exemplar_grid
        middle = slice((side - kept) // 2, (side + kept) // 2)
        tokens = tokens.unflatten(1, (side, side))[:, middle, middle].flatten(1, 2)
        return Exemplars(tokens.unflatten(0, crops.shape[:2]), sizes_wh)

    def store_in_float16(self) -> None:
        for part in (self.trunk, self):
            part.blocks = nn.ModuleList(map(WhollyHalfBlock, part.blocks))

    def scale_counts(self, gain: float) -> None:
        for counter in self.counter.values():
            if isinstance(counter, CellCounter):
                scale_softplus(counter.count, gain)
            elif isinstance(counter, WindowCounter):
                for parameter in counter[-1].parameters():
                    parameter.data *= gain

    def decode(self, features: Tensor, images: Tensor, exemplars: Exemplars | None) -> Tensor:
        return self.predict(features, images, exemplars).cells

    def as_grid(self, features: Tensor) -> Tensor:
        patches = features[:, self.trunk.prefix_tokens :]
        return patches.unflatten(1, [math.isqrt(int(patches.shape[1]))] * 2).permute(0, 3, 1, 2)

    def decode_maps(self, features: Tensor, images: Tensor, exemplars: Exemplars | None) -> Tensor:
        cells, _, match = self.predict(features, images, exemplars)
        match = F.interpolate(match[:, None], cells.shape[1:], mode="bilinear")
        return torch.cat([cells[:, None], match], dim=1)

    def predict(self, features: Tensor, images: Tensor, exemplars: Exemplars | None) -> Prediction:
        """Extract and match, then count."""
        if exemplars is None:
            raise ValueError("TasselNetV4 needs exemplars")
        grid_yx = [int(side) // self.config.patch_px for side in images.shape[2:]]
        image_part = slice(self.trunk.prefix_tokens, int(features.shape[1]))
        shots = int(exemplars.tokens.shape[1])

        queries = exemplars.tokens + self._scale_embedding(exemplars.sizes_wh) + self.exemplar_position
        tokens = torch.cat([features, queries.flatten(1, 2).expand(len(features), -1, -1)], dim=1)
        attention_bias = self._attention_bias(tokens, image_part.stop, shots)
        for block in self.blocks:
            last_input, tokens = tokens, block(tokens, attn_mask=attention_bias)
        tokens = self.norm(tokens)

        if self.config.match == "attention":
            similarity = self._attention_match(last_input, image_part, shots)
        else:
            joint = tokens[:, image_part.stop :].unflatten(1, (shots, -1))
            pairs = ((tokens, joint), (features, exemplars.tokens))
            similarity = torch.cat([_cosine_match(image[:, image_part], boxed) for image, boxed in pairs], dim=-1)
        match = (similarity * self._magnitude_embedding(exemplars.sizes_wh)[..., None, None]).mean(1)

        counter_input = torch.cat([tokens[:, image_part], match], dim=-1).unflatten(1, grid_yx).permute(0, 3, 1, 2)
        match_map = match[..., 0].unflatten(1, grid_yx).float()
        block_px = self.config.block_px(exemplars.longest_side_px)
        counter, window = self.counter[str(block_px)], block_px // self.config.cell_px
        if self.config.counter == "cell":
            cells = counter(counter_input, images)
            return Prediction(cells, window_sums(cells, window), match_map)
        redundant = counter(counter_input)[:, 0].float()
        return Prediction(normalise_by_guide(redundant, match_map.detach(), window), redundant, match_map)

    def _scale_embedding(self, sizes_wh: Tensor) -> Tensor:
        """Ramps across each exemplar restore the size and aspect that resizing took away."""
        side = self.config.exemplar_grid * self.config.patch_px
        ramp = torch.linspace(0, 1, side, device=sizes_wh.device)
        widths, heights = (sizes_wh.flatten(0, 1) / SIZE_UNIT_PX).T[..., None, None, None]
        ramps = widths * ramp + heights * ramp[:, None]
        return self.scale_embed(ramps).flatten(2).transpose(-1, -2).unflatten(0, sizes_wh.shape[:2])

    def _magnitude_embedding(self, sizes_wh: Tensor) -> Tensor:
        """Smaller exemplars mean more plants per matching token."""
        if self.config.match == "attention":
            return 16 / (SIZE_UNIT_PX * (sizes_wh.sum(-1) / SIZE_UNIT_PX) ** 2)
        return 8 * self.config.plant_px / sizes_wh.sum(-1)

    def _attention_bias(self, tokens: Tensor, first_exemplar_token: int, shots: int) -> Tensor | None:
        if self.config.nominal_shots in (None, shots):
            return None
        bias = tokens.new_zeros(1, 1, 1, tokens.shape[1])
        bias[..., first_exemplar_token:] = math.log((self.config.nominal_shots or shots) / shots)
        return bias

    def _attention_match(self, tokens: Tensor, image_part: slice, shots: int) -> Tensor:
        """The last block's attention from each exemplar to the image: (batch, shots, tokens, 1)."""
        block: Any = self.blocks[-1]
        projected = block.attn.qkv(block.norm1(tokens)).unflatten(-1, (3, self.config.heads, -1))
        queries, keys, _ = projected.permute(2, 0, 3, 1, 4)
        attention = (queries[:, :, image_part.stop :] @ keys.transpose(-1, -2) * block.attn.scale).float().softmax(-1)
        return attention.mean(1)[..., image_part].unflatten(1, (shots, -1)).sum(2)[..., None]


def _cosine_match(image_tokens: Tensor, exemplar_tokens: Tensor) -> Tensor:
    """Similarity to each exemplar's middle and to its mean: (batch, shots, tokens, 2).

    Unlike attention it has no softmax over the tile, so a plant scores the same however many others the tile holds.
    """
    middle = exemplar_tokens[:, :, exemplar_tokens.shape[2] // 2]
    prototypes = F.normalize(torch.stack([middle, exemplar_tokens.mean(2)], dim=2), dim=-1)
    similarity = F.normalize(image_tokens, dim=-1) @ prototypes.flatten(1, 2).transpose(-1, -2)
    return similarity.unflatten(-1, (-1, 2)).transpose(1, 2)
