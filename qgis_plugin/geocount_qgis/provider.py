"""Registering the tools and their one setting."""

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsApplication, QgsProcessingProvider

from .adapt import Adapt
from .count import Count
from .grid import Grid
from .program import SETTING, SETTING_LABEL
from .season import Season


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "geocount"

    def name(self) -> str:
        return "geocount"

    def load(self) -> bool:
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        ProcessingConfig.addSetting(Setting(self.name(), SETTING, SETTING_LABEL, "", valuetype=Setting.FILE))
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(SETTING)

    def loadAlgorithms(self) -> None:
        for tool in (Grid, Count, Adapt, Season):
            self.addAlgorithm(tool())


class Plugin:
    def initProcessing(self) -> None:
        self.provider = Provider()
        QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self.provider)
