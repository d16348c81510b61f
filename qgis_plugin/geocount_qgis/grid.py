"""Make a plot grid."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsFillSymbol,
    QgsPalLayerSettings,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputDefinition,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterFileDestination,
    QgsSingleSymbolRenderer,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
    QgsWkbTypes,
)

from . import parameters as ask
from .results import show
from .tool import Tool, Values

STARTS = {
    "first": "The first corner drawn",
    "nw": "North-west",
    "ne": "North-east",
    "sw": "South-west",
    "se": "South-east",
}
PAIRS = {
    "PLOT_SIZE": ("PLOT_LENGTH", "PLOT_WIDTH"),
    "ALLEYS": ("ALLEY_ENDS", "ALLEY_SIDES"),
    "BUFFER": ("BUFFER_ENDS", "BUFFER_SIDES"),
}
SMALLEST_LABELLED_MM = 6
KEEPING_DRAWING_ORDER = ("Memory storage", "GPKG")


class Grid(Tool):
    command = "grid"
    title = "Make a plot grid"
    positional = None
    help_text = (
        "Divides a trial into numbered plots.\n"
        "Click the trial's four outer corners in a point layer, or draw one four-sided polygon. "
        "The first two corners are the two ends of a range. A scratch layer will do.\n"
        "Or click one corner, and give the plots' length, width and bearing under the advanced parameters.\n"
        "Check the numbers on the map against your field plan before you count."
    )

    def fields(self) -> list[ask.Parameter]:
        return [
            ask.ortho(optional=True),
            ask.shapes("CORNERS", "Corners", ask.POINTS, ask.POLYGONS),
            ask.whole_number("RANGES", "Ranges", least=1),
            ask.whole_number("ROWS", "Rows", least=1),
            ask.switch("TRANSPOSE", "The first two corners are the ends of a row"),
            ask.choice("START", "Corner of the first plot", STARTS),
            ask.choice("DIRECTION", "Numbers run", {"range": "Along a range", "row": "Along a row"}),
            ask.switch("SERPENTINE", "Serpentine numbering"),
            ask.whole_number("FIRST_ID", "First plot's number (1 unless set)", least=0, optional=True),
            ask.whole_number("ID_STEP", "Step between passes, such as 100 for 101, 201, 301", least=1, optional=True),
            ask.number("ALLEY_ENDS", "Alley between the plots' ends (m)"),
            ask.number("ALLEY_SIDES", "Alley between the plots' sides (m)"),
            ask.number("BUFFER_ENDS", "Trim from each end (m)"),
            ask.number("BUFFER_SIDES", "Trim from each side (m)"),
            ask.switch("NUDGE", "Nudge the grid onto the crop"),
            ask.advanced(ask.number("PLOT_LENGTH", "With one corner: plot length (m)")),
            ask.advanced(ask.number("PLOT_WIDTH", "With one corner: plot width (m)")),
            ask.advanced(ask.number("ROTATION", "Crop rows' bearing (° from north)", least=-360)),
            ask.bands(),
            ask.overwrite("Replace an earlier grid"),
            QgsProcessingParameterFileDestination("OUTPUT", "Grid file", "GeoPackage (*.gpkg)"),
        ]

    def extra_outputs(self) -> list[QgsProcessingOutputDefinition]:
        return [QgsProcessingOutputVectorLayer("PLOTS", "Plots")]

    def prepareAlgorithm(self, given: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> bool:
        """The program sees only a copy of the corners, and cannot tell which format they came from."""
        corners = self.whole_layer("CORNERS", given, context)
        is_polygon = corners and corners.geometryType() == QgsWkbTypes.GeometryType.PolygonGeometry
        has_bearing = ask.plain_value(self.parameterDefinition("ROTATION"), given, context)
        if is_polygon and corners.storageType() not in KEEPING_DRAWING_ORDER and not has_bearing:
            raise QgsProcessingException(
                f"The format of “{corners.name()}” may have reversed the order of its corners, which would swap ranges "
                "and rows. Give the crop rows' rough bearing under the advanced parameters, or click four points."
            )
        return super().prepareAlgorithm(given, context, feedback)

    def options(self, values: Values) -> Values:
        for option, names in PAIRS.items():
            pair = [values.pop(name) for name in names]
            values[option] = any(pair) and ",".join(str(float(length or 0)) for length in pair)
        return values

    def results(self, out: Path, values: Values, context: QgsProcessingContext) -> Values:
        return {"PLOTS": show(context, out, "Plot grid", _outline)}


def _outline(layer: QgsVectorLayer) -> None:
    outline = QgsFillSymbol.createSimple({"style": "no", "outline_color": "#ffe600", "outline_width": "0.4"})
    layer.setRenderer(QgsSingleSymbolRenderer(outline))
    text = QgsTextFormat()
    text.buffer().setEnabled(True)
    labels = QgsPalLayerSettings()
    labels.fieldName, labels.placement = "plot_id", QgsPalLayerSettings.Placement.OverPoint
    labels.setFormat(text)
    labels.thinningSettings().setMinimumFeatureSize(SMALLEST_LABELLED_MM)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(labels))
    layer.setLabelsEnabled(True)
