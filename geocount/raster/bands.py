"""Which bands are red, green and blue, and which is alpha."""

import re
from collections.abc import Sequence

import numpy as np

from geocount.errors import OptionError, RasterError
from geocount.raster.files import BandFiles
from geocount.raster.stacks import Stack

COLOURS = ("red", "green", "blue")
BandsOption = str | Sequence[int] | None


def find_alpha(stack: Stack, sample: np.ndarray) -> int | None:
    """A near-infrared band is often tagged as alpha, and alpha is often untagged, so the values decide."""
    if len(stack.bands) < 4:
        return None
    tagged = [index for index, band in enumerate(stack.bands) if "alpha" in (band.colour, band.description.lower())]
    index = tagged[-1] if tagged else len(stack.bands) - 1
    values = sample[index][sample[index] > 0]
    if not values.size:
        return index if tagged else None
    return index if np.mean(values == values.max()) > 0.8 else None


def choose_rgb(stack: Stack, option: BandsOption, alpha: int | None) -> tuple[list[int], str]:
    """The bands, numbered from 0, and the evidence for them."""
    count = len(stack.bands)
    if count < 3:
        raise RasterError(
            f"{stack.name} has {count} band{'s' * (count != 1)}, so no red, green and blue. "
            "Give the colour orthomosaic, not an elevation model, an index or a single band."
        )
    if option is not None:
        return _parse(option, stack), "as given"
    for evidence, labels in (
        ("descriptions", [_colour_named(band.description) for band in stack.bands]),
        ("colour interpretation", [band.colour for band in stack.bands]),
    ):
        if all(labels.count(colour) == 1 for colour in COLOURS):
            return [labels.index(colour) for colour in COLOURS], f"from their {evidence}"
        if evidence == "descriptions" and "invisible" in labels[:3]:
            break
    else:
        # Files come in whatever order the shell sorts them.
        if (count == 3 or (count, alpha) == (4, 3)) and not isinstance(stack, BandFiles):
            return [0, 1, 2], "untagged, so taken in order"
    names = ", ".join(band.description or band.colour or "unnamed" for band in stack.bands)
    raise RasterError(
        f"{stack.name} has {count} bands ({names}) and does not say which are red, green and blue. "
        "Give their numbers in that order, for example --bands 3,2,1."
    )


def _colour_named(description: str) -> str:
    words = re.findall("[a-z]+", description.lower())
    if {"nir", "infrared", "edge", "rededge", "swir", "thermal", "lwir", "ndvi"} & set(words):
        return "invisible"
    return next((colour for colour in COLOURS if colour in words or words == [colour[0]]), "")


def _parse(option: str | Sequence[int], stack: Stack) -> list[int]:
    parts = re.split(r"[,;\s]+", option.strip()) if isinstance(option, str) else [str(part) for part in option]
    if len(parts) != 3 or not all(part.isdecimal() and 1 <= int(part) <= len(stack.bands) for part in parts):
        raise OptionError(
            f"The bands are '{option}'. Give three numbers from 1 to {len(stack.bands)} for red, green and blue "
            f"in {stack.name}, such as 3,2,1."
        )
    return [int(part) - 1 for part in parts]
