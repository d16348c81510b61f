"""Imagery on a Leaflet map. The kernel sends a picture of each view, so there is no tile server and no basemap."""

import base64
import html
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import Image

from geocount.errors import GeocountError
from geocount.raster.imagery import Imagery
from geocount.views.pyramid import Pyramid
from geocount.views.widget_libraries import ipyleaflet, ipywidgets

MAP_SIZE_XY = (760, 560)
"""The height in screen pixels, and the width that the first view is fitted to."""
PICTURE_PX_PER_SCREEN_PX = 1.5
LARGEST_PICTURE_PX = 2400
CLOSEST_ZOOM = 4
MOST_DOTS = 4000


class View(NamedTuple):
    """Whole raster pixels, and the size of a picture of them."""

    xyxy: np.ndarray
    size_xy: tuple[int, int]


class ImageryMap:
    """The map's units are the raster's pixels, made square on the ground. Callers work in raster pixels."""

    def __init__(self, imagery: Imagery) -> None:
        self._pyramid, self._size_xy = Pyramid(imagery), imagery.grid.size_xy
        self._squaring_xy = imagery.grid.squaring_xy
        self._on_view: list[Callable[[], None]] = [self._show_imagery]
        self._backdrop, self._detail = ipyleaflet.ImageOverlay(), ipyleaflet.ImageOverlay()
        zoom = min(np.floor(4 * np.log2(MAP_SIZE_XY / (self._size_xy * self._squaring_xy)).min()) / 4, CLOSEST_ZOOM)
        self.leaflet = ipyleaflet.Map(
            layers=[self._backdrop, self._detail],
            crs=ipyleaflet.projections.Simple,
            center=self.to_location(self._size_xy / 2),
            zoom=zoom,
            min_zoom=zoom - 1,
            max_zoom=CLOSEST_ZOOM,
            zoom_snap=0.25,
            scroll_wheel_zoom=True,
            prefer_canvas=True,
            # The canvas would swallow some mouse events, and every one must reach the map.
            panes={"overlayPane": {"pointerEvents": "none"}},
            attribution_control=False,
            layout={"height": f"{MAP_SIZE_XY[1]}px"},
        )
        self._problem = ipywidgets.HTML()
        self.view = self._view_of(np.array([0, 0, *self._size_xy]))
        self.show_picture(self._backdrop, self._pyramid.picture(*self.view))
        self.show_picture(self._detail, np.zeros((1, 1, 4), np.uint8))
        # `bounds` would be cut off at 90 "degrees".
        self.leaflet.observe(self._follow, "pixel_bounds")

    @property
    def screen_px_xy(self) -> np.ndarray:
        """Screen pixels per raster pixel."""
        return 2**self.leaflet.zoom * self._squaring_xy

    def framed(self, toolbar: list[ipywidgets.Widget], *captions: ipywidgets.Widget) -> ipywidgets.VBox:
        """Text that changes belongs in a caption: above the map, it would wrap and move the map under the mouse."""
        bar = ipywidgets.HBox(toolbar, layout={"flex_flow": "row wrap", "align_items": "center"})
        return ipywidgets.VBox([bar, self.leaflet, *captions, self._problem])

    def on_view(self, draw: Callable[[], None]) -> None:
        """Draw now, and whenever `view` changes."""
        self._on_view.append(draw)
        draw()

    def to_location(self, xy: np.ndarray) -> list[float]:
        x, y = (xy * self._squaring_xy).tolist()
        return [-y, x]

    def to_pixels(self, location: list[float]) -> np.ndarray:
        return np.array([location[1], -location[0]]) / self._squaring_xy

    def show_picture(self, overlay: ipyleaflet.ImageOverlay, pixels: np.ndarray) -> None:
        """Lay RGB or RGBA bytes over the view."""
        encoded, kind = io.BytesIO(), "png" if pixels.shape[-1] == 4 else "jpeg"
        Image.fromarray(pixels).save(encoded, kind, quality=88, compress_level=1)
        with overlay.hold_sync():
            overlay.url = f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
            overlay.bounds = [self.to_location(corner) for corner in self.view.xyxy.reshape(2, 2)]

    def add_shapes(self, style: dict[str, Any]) -> ipyleaflet.GeoJSON:
        layer = ipyleaflet.GeoJSON(data=self.features([]), point_style=style, style=style)
        self.leaflet.add(layer)
        return layer

    def features(self, shapes: Any, properties: list[dict] | None = None) -> dict[str, Any]:
        """GeoJSON for a layer's `data`."""
        placed = shapely.transform(np.array(shapes, object), lambda xy: xy * self._squaring_xy * (1, -1))
        features = [
            {"type": "Feature", "geometry": shape.__geo_interface__, "properties": own}
            for shape, own in zip(placed, properties or [{}] * len(placed), strict=True)
            if shape is not None and not shape.is_empty
        ]
        return {"type": "FeatureCollection", "features": features}

    def show_dots(self, layer: ipyleaflet.GeoJSON, xy: np.ndarray) -> bool:
        """Draw the points that are in view. False, with none drawn, if they are too many to tell apart."""
        left, top, right, bottom = self.view.xyxy
        x, y = xy.T
        in_view = xy[(x >= left) & (x <= right) & (y >= top) & (y <= bottom)]
        fits = len(in_view) <= MOST_DOTS
        layer.data = self.features([shapely.multipoints(in_view)] if fits else [])
        return fits

    def _view_of(self, xyxy: np.ndarray) -> View:
        span_xy = xyxy[2:] - xyxy[:2]
        size_xy = span_xy * np.minimum(1, PICTURE_PX_PER_SCREEN_PX * self.screen_px_xy)
        width, height = np.ceil(size_xy * min(1, LARGEST_PICTURE_PX / size_xy.max())).astype(int).tolist()
        return View(xyxy, (width, height))

    def _follow(self, _: object) -> None:
        near, far = (np.array(self.leaflet.pixel_bounds) / self.screen_px_xy).clip(0, self._size_xy)
        if (far <= near).any():
            return
        self.view = self._view_of(np.hstack([np.floor(near), np.ceil(far)]).astype(int))
        self._problem.value = ""
        try:
            for draw in self._on_view:
                draw()
        except GeocountError as error:
            # Jupyter hides what a callback raises.
            self._problem.value = f"<b>{html.escape(str(error))}</b>"

    def _show_imagery(self) -> None:
        self.show_picture(self._detail, self._pyramid.picture(*self.view))
