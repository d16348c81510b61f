"""Installing the plugin from its zip, and running its tools through their real dialogs."""

import sys
import time
from pathlib import Path
from unittest.mock import Mock

import qgis.utils
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsLayerTreeModel,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgisInterface, QgsLayerTreeView, QgsMapCanvas
from qgis.PyQt.QtWidgets import QMainWindow, QTextEdit

# A dialog that Python has collected still listens to the layers, and crashes.
OPEN_DIALOGS = []


def install(archive, program):
    qgis.utils.iface = iface = Mock(spec=QgisInterface)
    iface.mainWindow.return_value, iface.mapCanvas.return_value = QMainWindow(), QgsMapCanvas()
    iface.activeLayer.return_value = iface.browserModel.return_value = None
    iface.layerTreeView.return_value = tree = QgsLayerTreeView()
    tree.setModel(QgsLayerTreeModel(QgsProject.instance().layerTreeRoot(), tree))
    # These take iface when they are imported.
    from processing.core.Processing import Processing
    from processing.core.ProcessingConfig import ProcessingConfig
    from pyplugin_installer.unzip import unzip

    Processing.initialize()
    plugins = str(Path("profile/python/plugins").absolute())
    Path(plugins).mkdir(parents=True, exist_ok=True)
    unzip(archive, plugins)
    qgis.utils.plugin_paths = [plugins]
    sys.path.insert(0, plugins)
    qgis.utils.updateAvailablePlugins()
    assert qgis.utils.loadPlugin("geocount_qgis")
    assert qgis.utils.startPlugin("geocount_qgis")
    ProcessingConfig.setSettingValue("GEOCOUNT_PROGRAM", program)


def opened(path, name):
    layer = (QgsRasterLayer if path.endswith(".tif") else QgsVectorLayer)(path, name)
    return QgsProject.instance().addMapLayer(layer)


def scratch(kind, name, shapes_wkt, crs="EPSG:32632"):
    """A temporary scratch layer that is still being edited."""
    layer = QgsProject.instance().addMapLayer(QgsVectorLayer(f"{kind}?crs={crs}", name, "memory"))
    for wkt in shapes_wkt:
        sketch(layer, wkt)
    return layer


def sketch(layer, wkt, *attributes):
    feature = QgsFeature(layer.fields())
    feature.setGeometry(QgsGeometry.fromWkt(wkt))
    feature.setAttributes(list(attributes))
    layer.startEditing()
    assert layer.addFeature(feature)


def run(tool, cancel_when=None, **values):
    """Fill in the dialog, leave its other fields as they come, and press Run."""
    from processing.gui.AlgorithmDialog import AlgorithmDialog

    dialog = AlgorithmDialog(QgsApplication.processingRegistry().createAlgorithmById(f"geocount:{tool}"))
    OPEN_DIALOGS.append(dialog)
    dialog.setParameters(values)
    finished, progress, started = [], [], time.monotonic()
    dialog.algorithmFinished.connect(lambda ok, results: finished.append({"ok": ok, "results": results}))
    dialog.runAlgorithm()
    if not finished:
        dialog.feedback.progressChanged.connect(progress.append)
    while not finished:
        QgsApplication.processEvents()
        time.sleep(0.01)
        if cancel_when and dialog.feedback and cancel_when(progress):
            dialog.cancelButton().click()
    log = dialog.findChild(QTextEdit, "txtLog").toPlainText()
    layers = [layer.name() for layer in QgsProject.instance().layerTreeRoot().layerOrder()]
    return finished[0] | {"log": log, "progress": progress, "layers": layers, "seconds": time.monotonic() - started}
