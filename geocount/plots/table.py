"""The table of plots with their results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geocount.plots.emergence import counted_share, emergence_pct
from geocount.plots.identifiers import naming_column
from geocount.plots.intervals import FEWEST_HAND_COUNTS, Evidence, from_hand_counts
from geocount.plots.spacing import row_spacing
from geocount.plots.suggestions import suggest
from geocount.plots.vectors import Features, Vectors, read_features, require_polygons
from geocount.plots.zonal import PlotSums
from geocount.raster.grid import Grid
from geocount.raster.peaks import Peaks

FULL_COVERAGE = 0.99
MOST_UNFAMILIAR_SHARE = 0.2
MOST_LIKELY_EMERGENCE_PCT = 120
UNCHECKED = "unchecked"
# Input columns with these names are renamed even by a run that does not write them, or they would pass for its results.
RESERVED_COLUMNS = ("count_low", "count_high", "count_raw", "emergence_pct")


def read_plots(source: Vectors, plot_id: str | None, grid: Grid, raster_name: str, name: str | None = None) -> Features:
    features = read_features(source, "plots", grid, raster_name, name)
    if plot_id is not None:
        naming_column(features.table, features.name, plot_id)
    return Features(features.name, features.table, require_polygons(features, "plots"))


@dataclass(frozen=True)
class CountedPlots:
    plots: Features
    grid: Grid
    sums: PlotSums
    peaks: Peaks
    plant_px: float

    @property
    def is_covered(self) -> np.ndarray:
        return self.sums.coverage >= FULL_COVERAGE

    @cached_property
    def _on_ground(self) -> np.ndarray:
        return shapely.transform(self.plots.in_pixels, self._to_ground)

    @property
    def _area_m2(self) -> np.ndarray:
        return shapely.area(self._on_ground) if self.grid.crs else np.full(len(self._on_ground), np.nan)

    def evidence_from(self, by_hand: np.ndarray) -> tuple[Evidence | None, list[str]]:
        """What hand counts show, and any warnings. A plot's hand count includes the part that the imagery lacks."""
        given, warnings = np.isfinite(by_hand), []
        if left_out := np.count_nonzero(given & ~self.is_covered):
            warnings.append(f"Left out the hand counts of {left_out} plots that the imagery does not wholly cover.")
        evidence = from_hand_counts(by_hand[given & self.is_covered], self.sums.counts[given & self.is_covered])
        if evidence is None:
            warnings.append(
                f"The hand counts were not used: under {FEWEST_HAND_COUNTS} of their plots are wholly covered and have "
                "plants by both counts. Count more plots."
            )
        elif not 2 / 3 < evidence.factor < 3 / 2:
            warnings.append(
                f"The hand counts are {evidence.factor:.2f} times the model's, and every plot is corrected by that. "
                "Check that they are of the plots as drawn, on the day of this flight."
            )
        share = counted_share(self.plots.table, self._area_m2)[given].mean()
        if evidence is not None and share < 1 and evidence.factor**2 * share > 1:
            warnings.append(
                f"The plots are buffered to {share:.0%} of their area, and the hand counts are {evidence.factor:.2f} "
                "times the model's. If they include the buffer, counts and emergence come out too high: count by hand "
                "only inside the plots as drawn."
            )
        return evidence, warnings

    def table(
        self,
        evidence: Evidence | None,
        by_hand: np.ndarray | None,
        labelled: shapely.Geometry | None,
        flags_for_all: Sequence[str],
    ) -> gpd.GeoDataFrame:
        """Every row and column of the plots, then their results. `labelled` is where plants are clicked already."""
        shapes, (raw, coverage, unfamiliar) = self.plots.in_pixels, self.sums
        area_m2, counts = self._area_m2, raw * evidence.factor if evidence else raw
        emergence = emergence_pct(self.plots.table, np.where(self.is_covered, counts, np.nan), area_m2)
        conditions = {
            "no_imagery": np.isnan(raw),
            "partly_covered": ~self.is_covered & ~np.isnan(raw),
            "unfamiliar": unfamiliar > MOST_UNFAMILIAR_SHARE,
            "more_than_sown": np.zeros(len(shapes), bool)
            if emergence is None
            else emergence > MOST_LIKELY_EMERGENCE_PCT,
        } | dict.fromkeys(flags_for_all, np.ones(len(shapes), bool))
        flags = np.sum([np.where(met, f"{flag};", "").astype(object) for flag, met in conditions.items()], axis=0)
        results = {
            "count": counts,
            "area_m2": area_m2,
            "density_m2": counts / (area_m2 * coverage),
            "coverage": coverage,
            "flags": np.strings.rstrip(flags.astype(str), ";"),
        }
        if evidence:
            results["count_low"], results["count_high"] = evidence.interval(counts)
        if by_hand is not None:
            results |= {"count_raw": raw, "hand_count": by_hand}
        if emergence is not None:
            results["emergence_pct"] = emergence
        results["evidence"] = np.full(len(shapes), evidence.source if evidence else UNCHECKED)

        peak, plot_of = self.peaks.in_shapes(shapes)
        results |= self._spacing(peak, plot_of)
        results["label_next"] = self._suggestions(np.bincount(plot_of, self.peaks.doubt[peak], len(shapes)), labelled)
        table = self.plots.table.rename(columns=clear_of(self.plots.table, [*results, *RESERVED_COLUMNS]))
        table = table.assign(**results)
        return table[[*table.columns.drop(table.active_geometry_name), table.active_geometry_name]]

    def _to_ground(self, xy: np.ndarray) -> np.ndarray:
        return self.grid.to_ground(xy) if self.grid.crs else xy

    def _spacing(self, peak: np.ndarray, plot_of: np.ndarray) -> dict[str, np.ndarray]:
        # Missing imagery would pass for a gap.
        used = self.peaks.is_plant[peak] & self.is_covered[plot_of]
        plant_size = self.plant_px * self.grid.pixel_side
        spacing = row_spacing(self._to_ground(self.peaks.xy[peak[used]]), plot_of[used], self._on_ground, plant_size)
        if self.grid.crs is None:
            spacing[["spacing_m", "gap_length_m"]] = np.nan
        return {name: values.array for name, values in spacing.astype({"gaps": "Int64"}).items()}

    def _suggestions(self, doubt: np.ndarray, labelled: shapely.Geometry | None) -> pd.arrays.IntegerArray:
        shapes, (counts, _, unfamiliar) = self.plots.in_pixels, self.sums
        ranks, eligible = pd.array([pd.NA] * len(shapes), "Int64"), self.is_covered
        if labelled is not None:
            near = np.flatnonzero(shapely.intersects(labelled, shapes))
            eligible[near] &= (
                shapely.area(shapely.intersection(shapes[near], labelled)) < shapely.area(shapes[near]) / 2
            )
        if eligible.any():
            with np.errstate(invalid="ignore", divide="ignore"):
                density = counts / shapely.area(shapes)
            centres = shapely.bounds(shapes).reshape(-1, 2, 2).mean(axis=1)
            traits = np.column_stack(
                [
                    density / (2 * density[eligible].std() or 1),
                    unfamiliar / MOST_UNFAMILIAR_SHARE,
                    centres / (np.ptp(centres[eligible], axis=0).max() or 1),
                ]
            )
            # The 5 keeps one doubtful speck in an empty plot from coming first.
            chosen = suggest(doubt / (counts + 5) + unfamiliar, traits, eligible)
            ranks[chosen] = np.arange(len(chosen)) + 1
        return ranks


def clear_of(table: pd.DataFrame, results: list[str]) -> dict[str, str]:
    """New names for input columns that a result would overwrite. GIS formats ignore case, so this does too."""
    taken, renamed = {str(column).lower() for column in table.columns}, {}
    for column in table.columns:
        if str(column).lower() in results:
            name = f"{column}_input"
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            renamed[column] = name
    return renamed
