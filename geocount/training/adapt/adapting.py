"""`adapt`: check the clicks, cross-validate each network, fit the best on every click, and write its file."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geocount.engine.evidence import evidence_of
from geocount.engine.flights import take_landmarks
from geocount.errors import ModelError, OptionError, OutputError
from geocount.metrics import count_metrics
from geocount.nets.adaptation import Adaptation, CheckedBlock, Flight, StoredArray
from geocount.nets.base import Network
from geocount.nets.devices import choose_device
from geocount.nets.tasselnet import TasselNetConfig
from geocount.nets.weights import BASE_MODEL, Model, ModelInfo, find_model, save_model
from geocount.outputs import check_destination, input_paths
from geocount.plots.boxes import Box, ExemplarSource
from geocount.plots.intervals import Evidence
from geocount.plots.vectors import Vectors
from geocount.progress import progress_bar
from geocount.raster.bands import BandsOption
from geocount.raster.grid import apply
from geocount.raster.ortho import Ortho, as_imagery, ortho_paths
from geocount.training.adapt import checks
from geocount.training.adapt.blocks import FOLDS, spatial_blocks
from geocount.training.adapt.candidates import Candidate, choose
from geocount.training.adapt.prototypes import summarise
from geocount.training.adapt.regions import ClickedFlight, read_flight, read_labelled_set
from geocount.training.adapt.scoring import Score, score_fold
from geocount.training.adapt.sizing import with_sizes
from geocount.training.catalog import catalog_names, named_source
from geocount.views.summary import summary_html

log = logging.getLogger(__name__)

# Slowest first.
STARTING_MODELS = ("tasselnetv4", BASE_MODEL)


@dataclass(frozen=True)
class AdaptResult:
    model: Path
    """The file to give to `count`."""
    errors: pd.DataFrame
    """Errors per held-out block: a row for the model before adapting, and one for each network that was tried."""
    chosen: str
    evidence: Evidence
    warnings: list[str]
    timings: dict[str, float]

    def summary(self) -> str:
        agreement, (low, high) = self.evidence.agreement, self.evidence.interval(np.array(100.0))
        table = self.errors[["plants", "wca", "mae", "bias", "local_error"]].rename(
            columns={"wca": "WCA", "mae": "MAE"}
        )
        return (
            f"Cross-validated on {agreement['blocks']} blocks that hold {agreement['plants']} clicks:\n"
            f"{table.to_string(float_format='{:.3f}'.format)}\n"
            f"Kept {self.chosen}. A plot counted at 100 plants has a 90% interval of {low:.0f} to {high:.0f}."
        )

    def _repr_html_(self) -> str:
        first, *_, last = self.summary().splitlines()
        return summary_html([last, *self.warnings, first], self.errors.reset_index(names="model"))


def adapt(
    ortho: Ortho | Sequence[Ortho],
    *,
    out: str | Path,
    points: Vectors | Sequence[Vectors] | None = None,
    regions: Vectors | Sequence[Vectors] | None = None,
    exemplars: ExemplarSource | Sequence[ExemplarSource | None] | None = None,
    model: str | Path | None = None,
    split: str | None = None,
    bands: BandsOption = None,
    effort: float = 1.0,
    device: str = "auto",
    overwrite: bool = False,
    progress: bool = True,
) -> AdaptResult:
    """Fit a model to plants clicked in a few regions, and measure its error on clicks that it did not see.

    Args:
        ortho: An orthomosaic as for `count`, a list of flights, or a labelled set's folder or catalog name.
        out: The model file to write.
        points: A point on every plant inside the regions. For several flights, a list with one per flight.
        regions: Polygons in which every plant was clicked. One for all flights, or a list with one per flight.
        exemplars: Boxes around typical plants, one source per flight. Without them, the size is found from the clicks.
        model: The model to start from. By default both networks are tried.
        split: The split of a labelled set. By default "adapt".
        bands: The numbers of the red, green and blue bands, from 1.
        effort: Multiplies the length of every fit.
        device: "auto", "cpu" or "cuda".
        overwrite: Replace an earlier file at `out`.
        progress: Show a bar with the time left.
    """
    started, out, torch_device = time.perf_counter(), Path(out).expanduser(), choose_device(device)
    if not 0 < effort <= 100:
        raise OptionError(f"The effort is {effort}. Give a number above 0 and up to 100; 1 is the default.")
    models = [_starting_model(name) for name in ([model] if model else STARTING_MODELS)]
    is_labelled_set = points is None and regions is None and _names_a_set(ortho)
    if out.is_dir():
        raise OutputError(f"{out} is a folder. Give a file name, such as {out / 'my-crop.safetensors'}.")
    sources = [path for each in _listed(ortho) for path in ortho_paths(each)] + [*_listed(points), *_listed(regions)]
    inputs = input_paths(*sources, *_listed(exemplars), *(start.path for start in models))
    check_destination(out.parent, [out.name], overwrite, inputs)

    if is_labelled_set:
        if exemplars is not None:
            raise OptionError(
                f"{ortho} is a labelled set, which takes its exemplars from its exemplars.csv. Leave them out."
            )
        flights = read_labelled_set(named_source(ortho, split=split))  # type: ignore[arg-type]
    else:
        flights = _read_flights(ortho, points, regions, exemplars, bands)
    checks.require_enough_clicks(flights)
    flights = with_sizes(flights, device, one_size=is_labelled_set)
    blocks = spatial_blocks(flights, folds_per_flight=not is_labelled_set)
    all_regions = [region for flight in flights for region in flight.regions]
    candidates = [Candidate.prepare(start, flights, blocks, torch_device, effort) for start in models]
    # Only a model that is shown exemplars knows the crop before it is adapted.
    judge = candidates[0]
    if not isinstance(judge.model.info.config, TasselNetConfig) and any(not g.clicked for g in judge.fitter.grounds):
        judge = Candidate.prepare(find_model(STARTING_MODELS[0]), flights, blocks, torch_device, effort)
    checks.require_clicks_on_imagery(judge.fitter, all_regions)
    checks.refuse_forgotten_regions(judge.fitter, all_regions)

    before = Score(models[0].info.config.whole_plants)
    for fold in range(FOLDS):
        score_fold([before], candidates[0].fitter, candidates[0].fitter.start, fold)
    steps = [candidate.effort.steps for candidate in candidates]
    with progress_bar("Adapting", FOLDS * sum(steps) + max(steps), progress) as advance:
        for candidate in candidates:
            candidate.cross_validate(None if candidate is candidates[0] else candidates[0], advance)
        best, validated = choose(candidates), time.perf_counter()
        network = best.final_fit(advance)
    fitted = time.perf_counter()

    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise ModelError(
            f"Fitting {best.model.name} overflowed on {torch_device.type}. Try --device cpu, or another --model."
        )
    adaptation = _adaptation(best, network, flights)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        save_model(network, _info(network, flights), out, adaptation)
    except OSError as error:
        raise OutputError(f"Cannot write {out}: {error.strerror}. Check that the disk has room.") from error

    warnings = checks.unfinished_regions(best.score, all_regions)
    for warning in warnings:
        log.warning(warning)
    scores = {f"{_name(candidates[0])}, before adapting": before} | {
        f"{_name(c)}, adapted": c.score for c in candidates
    }
    return AdaptResult(
        out,
        pd.DataFrame.from_dict({name: _errors(score) for name, score in scores.items()}, orient="index"),
        f"{_name(best)}, adapted",
        evidence_of([block for flight in adaptation.flights for block in flight.blocks]),
        warnings,
        {"final_fit_s": round(fitted - validated, 1), "total_s": round(time.perf_counter() - started, 1)},
    )


def _starting_model(name: str | Path) -> Model:
    model = find_model(name)
    if model.adaptation is not None:
        raise ModelError(
            f"{name} is adapted already, and clicks that it has seen would make its error look too small. "
            "Leave --model out, and give the earlier clicks together with the new ones."
        )
    return model


def _names_a_set(ortho: object) -> bool:
    if not isinstance(ortho, str | Path):
        return False
    return Path(ortho).is_dir() or Path(ortho).name == "labels.csv" or ortho in catalog_names()


def _listed(value: Any) -> list[Any]:
    is_many = isinstance(value, list | tuple) and not (value and isinstance(value[0], Box))
    return list(value) if is_many else [] if value is None else [value]


def _read_flights(ortho: Any, points: Any, regions: Any, exemplars: Any, bands: BandsOption) -> list[ClickedFlight]:
    points, regions, exemplars = _listed(points), _listed(regions), _listed(exemplars)
    if not points or not regions:
        raise OptionError(
            "Adapting on an orthomosaic needs --points, a click on each plant, and --regions, the polygons in which "
            "every plant was clicked. For a labelled set, give its folder instead."
        )
    # With one set of points, several files are the bands of one flight, as for `count`.
    orthos = [ortho] if len(points) == 1 else _listed(ortho)
    if len(orthos) != len(points) or len(regions) not in (1, len(orthos)) or len(exemplars) not in (0, len(orthos)):
        raise OptionError(
            f"There are {len(orthos)} flights, {len(points)} sets of points, {len(regions)} of regions and "
            f"{len(exemplars)} of exemplars. Give points for each flight, regions once or for each, and exemplars for "
            "each or for none."
        )
    regions, exemplars = regions * (len(orthos) // len(regions)), exemplars or [None] * len(orthos)
    return [
        read_flight(as_imagery(each, bands), *own)
        for each, *own in zip(orthos, points, regions, exemplars, strict=True)
    ]


def _name(candidate: Candidate) -> str:
    return Path(candidate.model.name).name


def _errors(score: Score) -> dict[str, float]:
    clicked, counted = np.array([block.clicked for block in score.counted]), np.array(list(score.counted.values()))
    extra = {"bias": float(np.mean(counted - clicked)), "local_error": score.local_error / max(1, clicked.sum())}
    return {"plants": clicked.sum()} | count_metrics(clicked, counted) | extra


def _info(network: Network, flights: list[ClickedFlight]) -> ModelInfo:
    """The scale for flights that the model has not seen: the middle one of those that it has."""
    metres = [flight.plant_px * flight.imagery.grid.pixel_side for flight in flights if flight.imagery.grid.crs]
    return ModelInfo(
        config=network.config,  # type: ignore[arg-type]
        plant_size_m=float(np.median(metres)) if metres else None,
        photograph_plant_px=float(np.median([flight.plant_px for flight in flights])),
    )


def _adaptation(best: Candidate, network: Network, flights: list[ClickedFlight]) -> Adaptation:
    prototypes, familiar_distance = summarise(best.fitter, network)
    return Adaptation(
        exemplar_pixels=StoredArray.of(best.exemplars.pixels),
        exemplar_sizes_wh=StoredArray.of(best.exemplars.sizes_wh),
        prototypes=StoredArray.of(prototypes),
        familiar_distance=familiar_distance,
        flights=tuple(_flight_record(flight, index, best.score) for index, flight in enumerate(flights)),
    )


def _flight_record(flight: ClickedFlight, index: int, score: Score) -> Flight:
    grid = flight.imagery.grid
    boxes, pictures = take_landmarks(flight.imagery, flight.clicks_xy, flight.plant_px)
    return Flight(
        name=Path(flight.imagery.name).name,
        crs=None if grid.crs is None else grid.crs.to_wkt(),
        plant_size=flight.plant_px * grid.pixel_side,
        regions_wkt=shapely.to_wkt(shapely.transform(flight.outline, lambda xy: apply(grid.transform, xy)), -1),
        landmarks_xyxy=StoredArray.of(boxes),
        landmark_pictures=StoredArray.of(pictures),
        blocks=tuple(
            CheckedBlock(region=block.region, clicked=block.clicked, counted=counted)
            for block, counted in score.counted.items()
            if block.flight == index
        ),
    )
