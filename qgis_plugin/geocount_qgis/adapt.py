"""Adapt a model to clicks."""

from __future__ import annotations

from typing import ClassVar

from qgis.core import QgsProcessingParameterFileDestination

from . import parameters as ask
from .tool import Tool

MODELS = {"": "Try both, and keep the better", "tasselnetv4": "tasselnetv4", "lwdnet-base": "lwdnet-base"}


class Adapt(Tool):
    command = "adapt"
    title = "Adapt a model to your field"
    wording: ClassVar = {"Count with --model": "In “Count plants”, choose the adapted model"}
    help_text = (
        "Fits a model to about 300 clicked plants, and measures its error on clicks that it did not see.\n"
        "Draw three or four regions that differ in vigour, soil and weeds; selected plots will do. "
        "In a point layer, click every plant inside them.\n"
        "Then give the model file to “Count plants”."
    )

    def fields(self) -> list[ask.Parameter]:
        return [
            ask.ortho(),
            ask.shapes("POINTS", "Clicked plants", ask.POINTS, ask.POLYGONS),
            ask.shapes("REGIONS", "Regions in which every plant is clicked", ask.POLYGONS),
            ask.exemplars(),
            ask.advanced(ask.choice("MODEL", "Model to start from", MODELS)),
            ask.advanced(ask.number("EFFORT", "Effort (1 unless set)")),
            ask.bands(),
            ask.device(),
            ask.overwrite("Replace an earlier model file"),
            QgsProcessingParameterFileDestination("OUTPUT", "Model file", "Models (*.safetensors)"),
        ]
