"""Count a season."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingOutputDefinition,
    QgsProcessingOutputFile,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterFolderDestination,
)

from . import parameters as ask
from .results import show
from .tool import Tool, Values


class Season(Tool):
    command = "season"
    title = "Count a season"
    positional = "SEASON"
    help_text = (
        "Counts every flight of a season into one table and one layer.\n"
        "A flight list is a CSV with the columns site, date, path, plots, and either model or exemplars and "
        "exemplars_date. "
        "They name files, so save your layers first. Run it again in the same folder to add flights or to resume.\n"
        "The layer shows each site's last flight. To play the season, open the Temporal Controller, set it to the "
        "full range, and step by one day."
    )

    def fields(self) -> list[ask.Parameter]:
        return [
            ask.file("SEASON", "Season file or flight list", "Seasons (*.toml *.csv)", optional=False),
            ask.switch("DRY_RUN", "Only check it, and estimate the time"),
            ask.advanced(ask.text("SCHEDULER", "Dask scheduler, such as tcp://host:8786")),
            ask.device(),
            ask.overwrite("Replace files that are not from a season"),
            QgsProcessingParameterFolderDestination("OUTPUT", "Season folder"),
        ]

    def extra_outputs(self) -> list[QgsProcessingOutputDefinition]:
        return [
            QgsProcessingOutputVectorLayer("PLOT_COUNTS", "Plot counts"),
            QgsProcessingOutputFile("TABLE", "Season table"),
        ]

    def written(self, out: Path) -> list[Path]:
        return [out / "plots.gpkg", out / "counts.csv", out / "flights"]

    def replaces(self, values: Values) -> bool:
        """A season updates its own folder without being asked."""
        return not values["DRY_RUN"] and (values["OVERWRITE"] or Path(values["OUTPUT"], ".work").is_dir())

    def results(self, out: Path, values: Values, context: QgsProcessingContext) -> Values:
        if values["DRY_RUN"]:
            return {}
        layer = show(context, out / "plots.gpkg", f"Plot counts ({Path(values['SEASON']).stem})")
        return {"PLOT_COUNTS": layer, "TABLE": str(out / "counts.csv")}
