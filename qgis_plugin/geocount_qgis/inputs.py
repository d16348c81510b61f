"""Handing QGIS's layers to a program that reads files."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeatureRequest,
    QgsField,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsRasterLayer,
    QgsVectorFileWriter,
)


def raster_file(layer: QgsRasterLayer) -> str:
    if layer.providerType() != "gdal":
        raise QgsProcessingException(f"“{layer.name()}” is a web map, not a file. Choose the orthomosaic.")
    own_crs = layer.dataProvider().crs()
    if own_crs.isValid() and own_crs != layer.crs():
        raise QgsProcessingException(
            f"“{layer.name()}” has another CRS in QGIS than in its file, so plots would not be counted where you see "
            "them. Set the layer's CRS back, or correct the file with Raster > Projections > Assign Projection."
        )
    return layer.source()


def save_features(
    source: QgsProcessingFeatureSource,
    path: Path,
    crs: QgsCoordinateReferenceSystem | None,
    transforms: QgsCoordinateTransformContext,
) -> int:
    """Write the features as QGIS shows them, with any filter, join and unsaved edit, and return how many there are.

    QGIS moves them to the raster's `crs`, because geocount might choose another datum shift, a plot's width away.
    """
    crs = crs if crs is not None and crs.isValid() and source.sourceCrs().isValid() else source.sourceCrs()
    request = QgsFeatureRequest().setDestinationCrs(crs, transforms)
    # geocount repairs invalid shapes, which Processing would refuse or leave out.
    features = list(source.getFeatures(request, QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks))
    if not features:
        raise QgsProcessingException(
            f"The layer “{source.sourceName()}” has no features. Draw some, or check its filter and selection."
        )
    # Corners go by drawing order. Unsaved features are the newest, and their IDs count down from below zero.
    features.sort(key=lambda feature: (feature.id() < 0, abs(feature.id())))

    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.layerName, options.fileEncoding = "GPKG", "features", "UTF-8"
    # A column called fid would become the key, but pasted features repeat theirs.
    options.layerOptions = ["FID=ogc_fid"]
    fields = source.fields()
    writer = QgsVectorFileWriter.create(str(path), fields, source.wkbType(), crs, transforms, options)
    for feature in features:
        feature.setAttributes([_storable(field, feature[index]) for index, field in enumerate(fields)])
        if writer.hasError() or not writer.addFeature(feature):
            raise QgsProcessingException(f"Cannot copy the layer “{source.sourceName()}”: {writer.errorMessage()}")
    return len(features)


def _storable(field: QgsField, value: object) -> object:
    """Until it is saved, a feature holds text such as "Autogenerate" in place of its key."""
    try:
        field.convertCompatible(value)
    except ValueError:
        return None if field.isNumeric() else value
    return value
