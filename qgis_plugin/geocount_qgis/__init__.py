"""geocount's tools in QGIS's Processing Toolbox. This runs in QGIS's Python (3.9 or later), without geocount."""

from .provider import Plugin


def classFactory(iface: object) -> Plugin:
    return Plugin()
