"""What the tools share: a dialog's fields become a command line, and its results become layers."""

from __future__ import annotations

import re
import shutil
import tempfile
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import (
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingOutputDefinition,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterRasterLayer,
    QgsProcessingUtils,
)

from . import program
from .inputs import raster_file, save_features
from .parameters import Parameter, plain_value
from .results import close_layers, is_from

Values = dict[str, Any]


class Tool(QgsProcessingAlgorithm):
    """One geocount command. The field PLOT_ID is its option --plot-id, and so on; OUTPUT is --out."""

    command: str
    title: str
    help_text: str
    positional: str | None = "ORTHO"
    wording: ClassVar[dict[str, str]] = {}
    """Phrases of the program's, and what to say instead."""

    def fields(self) -> list[Parameter]:
        raise NotImplementedError

    def extra_outputs(self) -> list[QgsProcessingOutputDefinition]:
        return []

    def options(self, values: Values) -> Values:
        """For fields that are not one option each."""
        return values

    def written(self, out: Path) -> list[Path]:
        """The results that could be open as layers."""
        return [out]

    def replaces(self, values: Values) -> bool:
        return values["OVERWRITE"]

    def results(self, out: Path, values: Values, context: QgsProcessingContext) -> Values:
        return {}

    def name(self) -> str:
        return self.command

    def displayName(self) -> str:
        return self.title

    def shortHelpString(self) -> str:
        return self.help_text

    def createInstance(self) -> Tool:
        return type(self)()

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        for field in self.fields():
            self.addParameter(field)
        for output in self.extra_outputs():
            self.addOutput(output)

    def prepareAlgorithm(self, given: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> bool:
        """Everything that touches layers happens here, in QGIS's main thread."""
        self._program = program.find_program()
        self._scratch = Path(tempfile.mkdtemp(prefix="geocount-", dir=QgsProcessingUtils.tempFolder()))
        self._wording = dict(self.wording)
        self._input_layers: list[QgsMapLayer] = []
        self._crs = None
        # The raster comes first in every dialog, so its CRS is known before any shapes are saved.
        self._values = {
            field.name(): self._value(field, given, context, feedback) for field in self.parameterDefinitions()
        }
        written = self.written(Path(self._values["OUTPUT"]))
        # The program guards its inputs too, but sees only copies of these.
        if clashing := [layer.name() for layer in self._input_layers if is_from(layer, written)]:
            raise QgsProcessingException(
                f"“{clashing[0]}” is an input, and the results would replace its file. Choose another output."
            )
        if self.replaces(self._values) and context.project():
            close_layers(context.project(), written, feedback)
        return True

    def processAlgorithm(self, _: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        feedback.setProgressText("Starting geocount")
        try:
            program.run([str(self._program), self.command, *self._arguments()], self._scratch, self._reword, feedback)
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)
        out = Path(self._values["OUTPUT"])
        if out.is_relative_to(self._scratch.parent):
            feedback.pushWarning("The output is temporary: QGIS deletes it on closing. Copy it to keep it.")
        return {"OUTPUT": str(out)} | self.results(out, self._values, context)

    def whole_layer(self, name: str, given: Values, context: QgsProcessingContext) -> QgsMapLayer | None:
        """Also when only its selected features are given."""
        value = given.get(name)
        whole = value.source if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
        return self.parameterAsLayer({name: whole}, name, context)

    def _value(
        self, field: Parameter, given: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> str | bool:
        name = field.name()
        self._wording[_flag(name)] = label = f"“{field.description()}”"
        self._wording |= {f"add {_flag(name)}": f"tick {label}"} if field.type() == "boolean" else {}
        is_raster = isinstance(field, QgsProcessingParameterRasterLayer)
        if not is_raster and not isinstance(field, QgsProcessingParameterFeatureSource):
            return plain_value(field, given, context)
        if not given.get(name):
            return ""
        source = (self.parameterAsRasterLayer if is_raster else self.parameterAsSource)(given, name, context)
        if source is None:
            raise QgsProcessingException(f"Cannot open the layer for {label}. Choose it again.")
        self._input_layers.append(self.whole_layer(name, given, context))
        if is_raster:
            self._crs = source.dataProvider().crs()
            return raster_file(source)
        # The report names its inputs by their files.
        path = self._scratch / name / (re.sub(r"\W+", "_", source.sourceName())[:40] + ".gpkg")
        path.parent.mkdir()
        saved = save_features(source, path, self._crs, context.transformContext())
        feedback.pushInfo(f"{field.description()}: {saved:,} from “{source.sourceName()}”.")
        self._wording[str(path)] = f"the layer “{source.sourceName()}”"
        return str(path)

    def _arguments(self) -> list[str]:
        """`--name=value` and `--` keep a value that starts with a dash from being read as an option."""
        options = self.options(dict(self._values))
        positional = ["--", options.pop(self.positional)] if self.positional else []
        flags = [_flag(name) + ("" if value is True else f"={value}") for name, value in options.items() if value]
        return flags + positional

    def _reword(self, line: str) -> str:
        """Speak of layers and fields, not of temporary files and options."""
        known = "|".join(map(re.escape, self._wording))
        return re.sub(rf"(?<![\w/\\-])({known})(?![\w-])", lambda match: self._wording[match[0]], line)


def _flag(name: str) -> str:
    return "--out" if name == "OUTPUT" else "--" + name.lower().replace("_", "-")
