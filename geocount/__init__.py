"""Count plants in UAV and satellite orthomosaics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geocount.errors import GeocountError

if TYPE_CHECKING:
    from geocount.counting import count
    from geocount.gridding import grid
    from geocount.raster.ortho import open_ortho
    from geocount.result import CountResult
    from geocount.seasons.running import season
    from geocount.training.adapt.adapting import adapt
    from geocount.training.evaluation import evaluate
    from geocount.training.loop import train
    from geocount.training.simulate.trial import simulate_trial
    from geocount.views.labelling import label
    from geocount.views.preview import preview

__all__ = [
    "CountResult",
    "GeocountError",
    "adapt",
    "count",
    "evaluate",
    "grid",
    "label",
    "open_ortho",
    "preview",
    "season",
    "simulate_trial",
    "train",
]

# Loaded on first use, so that `geocount --help` and `open_ortho` start without torch.
_HOMES = {
    "CountResult": "result",
    "adapt": "training.adapt.adapting",
    "count": "counting",
    "evaluate": "training.evaluation",
    "grid": "gridding",
    "label": "views.labelling",
    "open_ortho": "raster.ortho",
    "preview": "views.preview",
    "season": "seasons.running",
    "simulate_trial": "training.simulate.trial",
    "train": "training.loop",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("geocount")
    if name not in _HOMES:
        raise AttributeError(f"module 'geocount' has no attribute '{name}'")
    return getattr(import_module(f"geocount.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
