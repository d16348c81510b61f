"""A headless QGIS. `python desktop.py MODULE.FUNCTION ARGUMENTS` calls a scenario, and saves what it returns.

The scripts in this folder run in QGIS's Python, which has neither geocount nor pytest.
"""

import importlib
import json
import os
import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsExpressionContext,
    QgsExpressionContextUtils,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
)
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor


def map_of(layers, size=(900, 500), extent=None):
    """The first layer is on top. The last gives the CRS and the extent."""
    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(layers[-1].crs())
    settings.setExtent(extent or layers[-1].extent())
    settings.setOutputSize(QSize(*size))
    settings.setOutputDpi(96)
    settings.setBackgroundColor(QColor(0, 0, 0, 0))
    return settings


def draw(settings, picture="map.png"):
    """Save the map, and return the labels on it."""
    context = QgsExpressionContext()
    context.appendScope(QgsExpressionContextUtils.mapSettingsScope(settings))
    settings.setExpressionContext(context)
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(picture)
    results = job.takeLabelingResults()
    return sorted(label.labelText for label in results.labelsWithinRect(settings.visibleExtent()))


if __name__ == "__main__":
    application = QgsApplication([], True, str(Path("profile").absolute()))
    application.initQgis()
    sys.path += [str(Path(application.pkgDataPath(), folder)) for folder in ("python", "python/plugins")]
    module, function = sys.argv[1].split(".")
    answer = getattr(importlib.import_module(module), function)(**json.loads(sys.argv[2]))
    Path("answer.json").write_text(json.dumps(answer))
    # Python frees QGIS's objects in an order that can crash it.
    os._exit(0)
