"""Putting results on the map, and taking off those that are about to be replaced."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import ClassVar

from qgis.core import (
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProject,
    QgsProviderRegistry,
)
from qgis.PyQt.QtCore import QThread

Style = Callable[[QgsMapLayer], object]


class _Styler(QgsProcessingLayerPostProcessorInterface):
    # QGIS calls a styler after the tool has gone, and does not keep its Python half alive.
    alive: ClassVar[list[_Styler]] = []

    def __init__(self, style: Style) -> None:
        super().__init__()
        self.style = style
        self.alive.append(self)

    def postProcessLayer(self, layer: QgsMapLayer, _: QgsProcessingContext, __: QgsProcessingFeedback) -> None:
        self.style(layer)
        layer.triggerRepaint()


def show(context: QgsProcessingContext, path: Path, name: str, style: Style | None = None) -> str:
    """Load a file when the tool ends, above those shown before it. By default it gets the style beside it."""
    details = QgsProcessingContext.LayerDetails(name, context.project())
    details.forceName, details.layerSortKey = True, len(context.layersToLoadOnCompletion())
    # Processing opens layers without their default style.
    details.setPostProcessor(_Styler(style or (lambda layer: layer.loadNamedStyle(str(path.with_suffix(".qml"))))))
    context.addLayerToLoadOnCompletion(str(path), details)
    return str(path)


def is_from(layer: QgsMapLayer, paths: Collection[Path]) -> bool:
    """Whether the layer's file is one of these, or inside one."""
    location = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()).get("path")
    return bool(location) and any(Path(location).resolve().is_relative_to(path.resolve()) for path in paths)


def close_layers(project: QgsProject, paths: Collection[Path], feedback: QgsProcessingFeedback) -> None:
    """An open layer would go on showing the old counts, and Windows cannot replace its file."""
    layers = [layer for layer in project.mapLayers().values() if is_from(layer, paths)]
    for layer in layers:
        # A model may run this in a thread that must not change the project.
        if layer.isModified() or QThread.currentThread() != project.thread():
            raise QgsProcessingException(
                f"The results would replace “{layer.name()}”, which is in use. Remove it, or choose another output."
            )
    for layer in layers:
        feedback.pushInfo(f"Closed “{layer.name()}”, to replace its file.")
        project.removeMapLayer(layer.id())
