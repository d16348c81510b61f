"""Opening outputs as a user does, so that QGIS finds their styles."""

from pathlib import Path

from desktop import draw, map_of
from qgis.core import (
    QgsInterval,
    QgsProject,
    QgsRasterLayer,
    QgsTemporalNavigationObject,
    QgsTemporalUtils,
    QgsVectorLayer,
)


def each_alone(paths, size, zoom=1):
    """Draw each file to a PNG of the same stem."""
    described = {}
    for path in map(Path, paths):
        layer = (QgsRasterLayer if path.suffix == ".tif" else QgsVectorLayer)(str(path))
        settings = map_of([layer], size, layer.extent().scaled(1 / zoom))
        described[path.stem] = {"renderer": layer.renderer().type(), "labels": draw(settings, f"{path.stem}.png")}
    return described


def played(path, steps_days):
    """The labels with the temporal controller off, and in each of its frames."""
    layer = QgsProject.instance().addMapLayer(QgsVectorLayer(path))
    # The desktop does this on adding a layer. The constructor alone resets the temporal settings.
    layer.loadDefaultStyle()
    settings = map_of([layer])
    described = {"renderer": layer.renderer().type(), "off": draw(settings)}
    settings.setIsTemporal(True)
    controller = QgsTemporalNavigationObject()
    controller.setTemporalExtents(QgsTemporalUtils.calculateTemporalRangeForProject(QgsProject.instance()))
    for days in steps_days:
        controller.setFrameDuration(QgsInterval(days * 86400))
        described[days] = []
        for frame in range(controller.totalFrameCount()):
            settings.setTemporalRange(controller.dateTimeRangeForFrameNumber(frame))
            described[days].append(draw(settings))
    return described
