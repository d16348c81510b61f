"""A result on an interactive map."""

import html
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from rasterio.enums import Resampling
from rasterio.windows import Window

from geocount.raster.cells import CellStore, Layer
from geocount.raster.files import open_dataset
from geocount.raster.imagery import Imagery
from geocount.views.colours import density_rgba, density_top, plot_colours
from geocount.views.imagery_map import ImageryMap, View
from geocount.views.styles import DENSITY_RAMP, PLOT_RAMP
from geocount.views.widget_libraries import ipyleaflet, ipywidgets

SAMPLE_SIDE_CELLS = 1000
PLANT_STYLE = {"color": "black", "weight": 0.7, "fillColor": "#00e5ff", "fillOpacity": 1, "radius": 2.5}


def explore(
    imagery: Imagery,
    cells: CellStore,
    plants_px: np.ndarray,
    shapes_px: np.ndarray | None,
    plots: gpd.GeoDataFrame | None,
) -> ipywidgets.Widget:
    """Imagery, density, plots and plants, each of the last three with a switch."""
    imagery_map = ImageryMap(imagery)
    switches = _add_density(imagery_map, cells, cells.grid.size_xy / imagery.grid.size_xy)
    if shapes_px is not None and plots is not None:
        switches += _add_plots(imagery_map, shapes_px, plots)
    switches += _add_plants(imagery_map, plants_px)
    return imagery_map.framed(switches, ipywidgets.HTML(f"<b>{cells.total:,.0f} plants</b>"))


def _add_density(imagery_map: ImageryMap, cells: CellStore, cells_per_px_xy: np.ndarray) -> list[ipywidgets.Widget]:
    overlay, switch = ipyleaflet.ImageOverlay(), _switch("Density")
    # Single cells, not means, so that one scale suits every zoom.
    with open_dataset(str(cells.path)) as file:
        top = density_top(file.read(Layer.PER_AREA, out_shape=tuple(np.minimum(file.shape, SAMPLE_SIDE_CELLS))))

    def draw(_: object = None) -> None:
        if switch.value:
            density = _read_density(cells, imagery_map.view, cells_per_px_xy)
            imagery_map.show_picture(overlay, density_rgba(density, top))
        overlay.visible = switch.value

    switch.observe(draw, "value")
    imagery_map.on_view(draw)
    imagery_map.leaflet.add(overlay)
    return [switch, _legend(DENSITY_RAMP, "0", f"{top:.3g} per {cells.area_unit.replace('m2', 'm²')}")]


def _read_density(cells: CellStore, view: View, cells_per_px_xy: np.ndarray) -> np.ndarray:
    near, far = view.xyxy.reshape(2, 2) * cells_per_px_xy
    width, height = np.ceil(np.divide(view.size_xy, 2)).astype(int).tolist()
    with open_dataset(str(cells.path)) as file:
        window = Window(*near, *(far - near))
        return file.read(Layer.PER_AREA, window=window, out_shape=(height, width), resampling=Resampling.bilinear)


def _add_plots(imagery_map: ImageryMap, shapes_px: np.ndarray, plots: gpd.GeoDataFrame) -> list[ipywidgets.Widget]:
    counts = plots["count"].to_numpy(float, na_value=np.nan)
    style = {"weight": 2, "fillOpacity": 0.35}
    styles = [{"style": style | {"color": f"#{bytes(colour).hex()}"}} for colour in plot_colours(counts)]
    layer, switch = ipyleaflet.GeoJSON(data=imagery_map.features(shapes_px, styles)), _switch("Plots")
    ipywidgets.dlink((switch, "value"), (layer, "visible"))
    imagery_map.leaflet.add(layer)
    _add_card(imagery_map, shapes_px, plots)
    known = counts[np.isfinite(counts)]
    return [switch, _legend(PLOT_RAMP, f"{known.min():,.0f}", f"{known.max():,.0f} plants")] if known.size else [switch]


def _add_card(imagery_map: ImageryMap, shapes_px: np.ndarray, plots: gpd.GeoDataFrame) -> None:
    """Outline the plot that the mouse was last over, and list its columns."""
    outline, tree = imagery_map.add_shapes({"color": "white", "weight": 3, "fill": False}), shapely.STRtree(shapes_px)
    card = ipywidgets.HTML("Point at a plot", layout={"padding": "0 4px"})
    table = pd.DataFrame(plots.drop(columns=plots.active_geometry_name))
    table = table.reset_index(drop=not any(table.index.names), allow_duplicates=True)

    def describe(coordinates: list[float], **_: Any) -> None:
        hits = tree.query(shapely.Point(imagery_map.to_pixels(coordinates)), predicate="within")
        if hits.size:
            # A subplot could not be reached under its plot.
            smallest = hits[[shapely.area(shapes_px[hits]).argmin()]]
            outline.data, card.value = imagery_map.features(shapes_px[smallest]), _as_html(table.iloc[smallest])

    imagery_map.leaflet.on_interaction(describe)
    imagery_map.leaflet.add(ipyleaflet.WidgetControl(widget=card, position="topright"))


def _as_html(row: pd.DataFrame) -> str:
    lines = "".join(
        f'<tr><th style="text-align:left;padding-right:1em">{html.escape(str(name))}</th>'
        f"<td>{html.escape(_as_text(column.iloc[0]))}</td></tr>"
        for name, column in row.items()
    )
    style = "max-height:480px;max-width:300px;overflow:auto;padding:4px 0;line-height:1.3;overflow-wrap:anywhere"
    return f'<div style="{style}"><table>{lines}</table></div>'


def _as_text(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        return np.format_float_positional(value, precision=3, fractional=abs(float(value)) >= 1, trim="-")
    return str(value)


def _add_plants(imagery_map: ImageryMap, plants_px: np.ndarray) -> list[ipywidgets.Widget]:
    layer, switch = imagery_map.add_shapes(PLANT_STYLE), _switch("Plants")

    def draw(_: object = None) -> None:
        shown = imagery_map.show_dots(layer, plants_px if switch.value else plants_px[:0])
        switch.description = "Plants" if shown else "Plants (zoom in)"

    switch.observe(draw, "value")
    imagery_map.on_view(draw)
    return [switch]


def _switch(name: str) -> ipywidgets.Checkbox:
    return ipywidgets.Checkbox(True, description=name, indent=False, layout={"width": "auto"})


def _legend(ramp: tuple[str, ...], low: str, high: str) -> ipywidgets.HTML:
    bar = f"display:inline-block;width:70px;height:10px;background:linear-gradient(to right,{','.join(ramp)})"
    return ipywidgets.HTML(f'{low} <span style="{bar}"></span> {high}', layout={"margin": "0 24px 0 6px"})
