"""Count plants."""

from __future__ import annotations

import json
from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingOutputDefinition,
    QgsProcessingOutputFile,
    QgsProcessingOutputHtml,
    QgsProcessingOutputNumber,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterField,
    QgsProcessingParameterFolderDestination,
)

from . import parameters as ask
from .results import show
from .tool import Tool, Values

TABLES = "Tables (*.csv *.xlsx)"
MODELS = {"tasselnetv4": "Any crop, from boxes (tasselnetv4)", "lwdnet-wheat": "Wheat heads (lwdnet-wheat)"}
# From the bottom of the map to the top.
LAYERS = {
    "DENSITY": ("density.tif", "Density"),
    "PLANTS": ("plants.gpkg", "Plants"),
    "PLOT_COUNTS": ("plots.geojson", "Plot counts"),
}


class Count(Tool):
    command = "count"
    title = "Count plants"
    help_text = (
        "Counts the plants in an orthomosaic, and in each plot.\n"
        "Draw a tight box around each of about three typical, whole plants. A scratch layer will do. "
        "An adapted model needs no boxes.\n"
        "Boxes alone give a first look. Before ranking plots, adapt a model or give hand counts of some plots."
    )

    def fields(self) -> list[ask.Parameter]:
        return [
            ask.ortho(),
            ask.exemplars(),
            ask.shapes("PLOTS", "Plots", ask.POLYGONS, optional=True),
            QgsProcessingParameterField("PLOT_ID", "Plot ID column", parentLayerParameterName="PLOTS", optional=True),
            ask.file("FIELDBOOK", "Field book", TABLES),
            ask.file("HAND_COUNTS", "Hand counts", TABLES),
            ask.choice("BUILT_IN_MODEL", "Built-in model", MODELS),
            ask.file("MODEL", "Adapted model, in place of the built-in one", "Models (*.safetensors)"),
            ask.advanced(ask.switch("PLOTS_ONLY", "Skip imagery outside the plots")),
            ask.advanced(ask.text("RESOLUTION", "Working pixel size, such as 2cm")),
            ask.bands(),
            ask.device(),
            ask.overwrite(),
            QgsProcessingParameterFolderDestination("OUTPUT", "Results folder"),
        ]

    def extra_outputs(self) -> list[QgsProcessingOutputDefinition]:
        return [
            QgsProcessingOutputRasterLayer("DENSITY", "Density"),
            QgsProcessingOutputVectorLayer("PLANTS", "Plants"),
            QgsProcessingOutputVectorLayer("PLOT_COUNTS", "Plot counts"),
            QgsProcessingOutputFile("TABLE", "Plot table"),
            QgsProcessingOutputHtml("REPORT", "Count report"),
            QgsProcessingOutputNumber("TOTAL", "Plants counted"),
        ]

    def options(self, values: Values) -> Values:
        built_in = values.pop("BUILT_IN_MODEL")
        return values | {"MODEL": values["MODEL"] or built_in}

    def written(self, out: Path) -> list[Path]:
        return [out / "plots.csv", *(out / file for file, _ in LAYERS.values())]

    def results(self, out: Path, values: Values, context: QgsProcessingContext) -> Values:
        run = json.loads((out / "run.json").read_text(encoding="utf-8"))
        flight = Path(values["ORTHO"]).stem
        layers = {
            key: show(context, out / file, f"{name} ({flight})")
            for key, (file, name) in LAYERS.items()
            if file in run["outputs"]
        }
        files = {"TABLE": "plots.csv", "REPORT": "report.html"}
        paths = {key: str(out / file) for key, file in files.items() if file in run["outputs"]}
        return layers | paths | {"TOTAL": run["total"]}
