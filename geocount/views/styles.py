"""QGIS styles (QML) for the outputs. QGIS applies one when it lies beside a layer and shares its stem."""

import math
from itertools import pairwise
from xml.etree.ElementTree import Element, indent, tostring

import numpy as np
import pandas as pd

DENSITY_RAMP = ("#0d0887", "#7e03a8", "#cc4778", "#f89540", "#f0f921")
PLOT_RAMP = ("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725")
DENSITY_ALPHAS = (0, 130, 180, 210, 230)
PLOT_ALPHA = 105
SMALLEST_LABELLED_MM = 9
# A graduated renderer leaves nulls off the map, so they get a class below every real count.
NO_COUNT = -1
_COUNT_CLASS = f'coalesce("count", {NO_COUNT})'
# The count of half a plot must not pass for a thin stand.
_COUNT_LABEL = (
    """if("count" IS NULL, 'no count', format_number("count", 0)), if("flags" LIKE '%partly_covered%', ' (part)', '')"""
)
_POINTS, _POLYGONS = 0, 2


def density_style(top: float) -> str:
    """Band 1 from clear at 0 to the ramp's last colour at `top` and above."""
    top = float(top) if 0 < top < math.inf else 1.0
    values = np.linspace(0, top, len(DENSITY_RAMP))
    stops = [
        _node("item", value=value, color=colour, alpha=alpha, label=f"{value:.3g}")
        for value, colour, alpha in zip(values, DENSITY_RAMP, DENSITY_ALPHAS, strict=True)
    ]
    shader = _node("colorrampshader", *stops, colorRampType="INTERPOLATED", minimumValue=0, maximumValue=top)
    renderer = _node(
        "rasterrenderer",
        _node("rastershader", shader),
        type="singlebandpseudocolor",
        band=1,
        opacity=1,
        classificationMin=0,
        classificationMax=top,
    )
    return _document(_node("pipe", renderer))


def plots_style(counts: pd.Series, name_column: str | None) -> str:
    """Plots coloured by `count`, and labelled with it and their names. Those without a count are hatched."""
    name = [] if name_column is None else ['"' + name_column.replace('"', '""') + '"']
    return _plot_document(_graduated(counts, _COUNT_CLASS), _labels([*name, _COUNT_LABEL]))


def season_style(counts: pd.Series) -> str:
    """The same, with one set of classes for all dates. Each row shows from its date until the site's next flight."""
    temporal = _node("temporal", enabled=1, mode=2, startField="date", endField="until", limitMode=0)
    # QGIS would stack every date that touches a long frame, and all of them while the controller is off.
    shown = 'if(@map_start_time IS NULL, "date" = maximum("date", "site"), to_date("date") <= to_date(@map_start_time))'
    labels = _labels(['"plot"', _COUNT_LABEL, """format_date("date", 'd MMM')"""])
    return _plot_document(_graduated(counts, f"if({shown}, {_COUNT_CLASS}, NULL)"), labels, temporal)


def plants_style() -> str:
    """Dots that shrink with the map, so that a whole field of them hides nothing."""
    dot = _symbol(
        0,
        "marker",
        "SimpleMarker",
        name="circle",
        color="#00e5ff",
        outline_style="no",
        size=0.05,
        size_unit="RenderMetersInMapUnits",
        # Scale limits, then size limits in millimetres: each is a switch and a value.
        size_map_unit_scale="3x:0,0,1,0.2,1,2",
    )
    return _document(_node("renderer-v2", _node("symbols", dot), type="singleSymbol"), _geometry_type(_POINTS))


def _plot_document(*children: Element) -> str:
    return _document(*children, _geometry_type(_POLYGONS), labelsEnabled=1)


def _graduated(counts: pd.Series, expression: str) -> Element:
    classes = [
        (low, high, f"{low:,} – {high:,}", {"color": f"#{PLOT_ALPHA:02x}{colour[1:]}", "outline_color": colour})
        for low, high, colour in _classes(counts)
    ]
    hatched = {"color": "#ff3030", "outline_color": "#ff3030", "style": "diagonal_x"}
    classes.append((NO_COUNT, NO_COUNT, "No count", hatched))
    ranges, symbols = _node("ranges"), _node("symbols")
    for index, (low, high, label, fill) in enumerate(classes):
        ranges.append(_node("range", lower=low, upper=high, label=label, symbol=index, render="true"))
        symbols.append(_symbol(index, "fill", "SimpleFill", outline_width=0.3, **fill))
    return _node("renderer-v2", ranges, symbols, type="graduatedSymbol", attr=expression)


def _classes(counts: pd.Series) -> list[tuple[int, int, str]]:
    """Nearly equal steps between whole numbers, each with its colour."""
    known = counts.dropna()
    if known.empty:
        return []
    low = math.floor(known.min())
    high = max(math.ceil(known.max()), low + 1)
    edges = np.unique(np.linspace(low, high, len(PLOT_RAMP) + 1).round().astype(int)).tolist()
    stops = np.linspace(0, len(PLOT_RAMP) - 1, len(edges) - 1).round().astype(int)
    return [(lower, upper, PLOT_RAMP[stop]) for (lower, upper), stop in zip(pairwise(edges), stops, strict=True)]


def _labels(lines: list[str]) -> Element:
    """Only plots that are large enough on the screen are labelled. They displace other layers' labels, such as IDs."""
    text = ", '\\n', ".join(lines)
    font = {"fontSize": 9, "fontWeight": 75, "namedStyle": "Bold"}
    halo = _node("text-buffer", bufferDraw=1, bufferSize=0.7, bufferSizeUnits="MM", bufferColor="255,255,255,255")
    settings = _node(
        "settings",
        _node("text-style", halo, fieldName=f"concat({text})", isExpression=1, **font),
        _node("text-format", multilineAlign=1),
        _node("placement", placement=1, centroidInside=1, priority=10),
        _node("rendering", drawLabels=1, minFeatureSize=SMALLEST_LABELLED_MM, obstacle=0),
    )
    return _node("labeling", settings, type="simple")


def _symbol(index: int, kind: str, layer_class: str, **properties: object) -> Element:
    options = [_node("Option", name=name, value=value, type="QString") for name, value in properties.items()]
    layer = _node("layer", _node("Option", *options, type="Map"), **{"class": layer_class})
    return _node("symbol", layer, name=index, type=kind)


def _geometry_type(code: int) -> Element:
    """With this, QGIS keeps plots.qml off the table plots.csv."""
    node = _node("layerGeometryType")
    node.text = str(code)
    return node


def _node(tag: str, *children: Element, **attributes: object) -> Element:
    node = Element(tag, {name: str(value) for name, value in attributes.items()})
    node.extend(children)
    return node


def _document(*children: Element, **attributes: object) -> str:
    """ASCII, so that it survives being written in any encoding."""
    root = _node("qgis", *children, version="3.22.0", styleCategories="Symbology|Labeling|Temporal", **attributes)
    indent(root)
    return tostring(root).decode() + "\n"
