"""The fields of the tools' dialogs, and their values as the command line takes them."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingDestinationParameter,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameters,
    QgsProcessingParameterString,
)

Parameter = QgsProcessingParameterDefinition
POINTS, POLYGONS = QgsProcessing.SourceType.TypeVectorPoint, QgsProcessing.SourceType.TypeVectorPolygon


def choice(name: str, label: str, labels: dict[str, str]) -> Parameter:
    """A list that shows labels, and passes on the program's words for them. The first is the default."""
    parameter = QgsProcessingParameterEnum(name, label, list(labels.values()), defaultValue=0)
    parameter.setMetadata({"words": list(labels)})
    return parameter


def shapes(name: str, label: str, *kinds: Any, optional: bool = False) -> Parameter:
    return QgsProcessingParameterFeatureSource(name, label, list(kinds), optional=optional)


def file(name: str, label: str, patterns: str, optional: bool = True) -> Parameter:
    return QgsProcessingParameterFile(name, label, optional=optional, fileFilter=f"{patterns};;All files (*)")


def text(name: str, label: str) -> Parameter:
    return QgsProcessingParameterString(name, label, optional=True)


def switch(name: str, label: str) -> Parameter:
    return QgsProcessingParameterBoolean(name, label, defaultValue=False)


def whole_number(name: str, label: str, least: int, optional: bool = False) -> Parameter:
    return QgsProcessingParameterNumber(name, label, minValue=least, optional=optional)


def number(name: str, label: str, least: float = 0) -> Parameter:
    kind = QgsProcessingParameterNumber.Type.Double
    return QgsProcessingParameterNumber(name, label, kind, optional=True, minValue=least)


def advanced(parameter: Parameter) -> Parameter:
    parameter.setFlags(parameter.flags() | Parameter.Flag.FlagAdvanced)
    return parameter


def ortho(optional: bool = False) -> Parameter:
    return QgsProcessingParameterRasterLayer("ORTHO", "Orthomosaic", optional=optional)


def exemplars() -> Parameter:
    return shapes("EXEMPLARS", "Boxes around about three typical plants", POLYGONS, optional=True)


def bands() -> Parameter:
    return advanced(text("BANDS", "Red, green and blue bands, such as 3,2,1"))


def device() -> Parameter:
    return advanced(choice("DEVICE", "Device", {"auto": "GPU if there is one", "cpu": "CPU", "cuda": "CUDA GPU"}))


def overwrite(label: str = "Replace earlier results") -> Parameter:
    return switch("OVERWRITE", label)


def plain_value(parameter: Parameter, values: dict[str, Any], context: QgsProcessingContext) -> str | bool:
    """The value of anything but a layer. It is empty or false if the field was left alone."""
    read, given = QgsProcessingParameters, (parameter, values, context)
    if isinstance(parameter, QgsProcessingDestinationParameter):
        return read.parameterAsFileOutput(*given)
    if isinstance(parameter, QgsProcessingParameterBoolean):
        return read.parameterAsBoolean(*given)
    if isinstance(parameter, QgsProcessingParameterEnum):
        return parameter.metadata()["words"][read.parameterAsEnum(*given)]
    return read.parameterAsString(*given)
