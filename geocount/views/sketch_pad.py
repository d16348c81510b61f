"""The widget that turns the mouse into edits of a sketch."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from geocount.errors import LabelError
from geocount.raster.imagery import Imagery
from geocount.views.imagery_map import ImageryMap
from geocount.views.sketch import TRIAL_CORNERS, Sketch
from geocount.views.widget_libraries import ipyleaflet, ipywidgets

HINTS = {
    "Move": "Drag to move, and scroll to zoom. Then choose what to draw.",
    "Exemplars": "Drag a tight box around each of about three typical plants. To pan, choose Move.",
    "Regions": "Click around an area in which you will click every plant. Click the first corner again to close it.",
    "Plants": "Click every plant inside the regions once. Drag to move.",
    "Corners": "Click the trial's four outer corners in turn. Go from 1 to 2 across the crop rows.",
    "Erase": "Click a dot, or the edge of a box or region.",
}
UNDO_STEPS = 1000
# In screen pixels.
REACH_PX, JITTER_PX = 9, 3
EXEMPLAR_COLOUR, REGION_COLOUR, PLANT_COLOUR, CORNER_COLOUR = "#ffe600", "#00e5ff", "#ff2bd6", "#ff8c00"
CORNER_BADGE = (
    '<div style="pointer-events:none;position:absolute;left:-9px;top:-9px;width:18px;height:18px;border-radius:9px;'
    f'background:{CORNER_COLOUR};color:black;font:bold 12px/18px sans-serif;text-align:center">{{}}</div>'
)


class SketchPad:
    def __init__(self, imagery: Imagery, sketch: Sketch) -> None:
        self.sketch = self._saved = sketch
        self._earlier: deque[Sketch] = deque(maxlen=UNDO_STEPS)
        self._footprint = shapely.box(0, 0, *imagery.grid.size_xy)
        self._pressed: np.ndarray | None = None
        self._last_click: np.ndarray | None = None

        self._map = ImageryMap(imagery)
        self._map.leaflet.double_click_zoom = self._map.leaflet.box_zoom = False
        box_style = {"color": EXEMPLAR_COLOUR, "weight": 2, "fill": False}
        self._exemplars, self._dragged = self._map.add_shapes(box_style), self._map.add_shapes(box_style)
        self._regions = self._map.add_shapes({"color": REGION_COLOUR, "weight": 2, "fill": False, "radius": 5})
        self._points = self._map.add_shapes(
            {"color": "white", "weight": 1, "fillColor": PLANT_COLOUR, "fillOpacity": 1, "radius": 4}
        )
        self._trial = self._map.add_shapes({"color": CORNER_COLOUR, "weight": 2, "fill": False, "dashArray": "6"})
        self._badges = [
            ipyleaflet.Marker(
                icon=ipyleaflet.DivIcon(html=CORNER_BADGE.format(number), icon_size=[0, 0]), draggable=False
            )
            for number in range(1, TRIAL_CORNERS + 1)
        ]
        self._corners = ipyleaflet.LayerGroup()
        self._map.leaflet.add(self._corners)

        self._mode = ipywidgets.ToggleButtons(options=list(HINTS), style={"button_width": "auto"})
        self._undo = ipywidgets.Button(description="Undo", icon="undo", layout={"width": "auto"})
        self._tally, self._hint = ipywidgets.HTML(), ipywidgets.HTML()
        self.widget = self._map.framed([self._mode, self._undo], self._hint, self._tally)
        self._mode.observe(self._switch_mode, "value")
        self._undo.on_click(self._step_back)
        self._map.leaflet.on_interaction(self._handle_mouse)
        for badge in self._badges:
            # A click on a marker's very centre does not reach the map.
            badge.on_click(self._handle_mouse)
        self._map.on_view(self._draw)
        self._switch_mode()

    def mark_saved(self, sketch: Sketch) -> None:
        self._saved = sketch
        self._draw()

    def _switch_mode(self, _: object = None) -> None:
        mode, leaflet = self._mode.value, self._map.leaflet
        leaflet.dragging = mode != "Exemplars"
        leaflet.default_style.cursor = "grab" if mode == "Move" else "crosshair"
        self._hint.value, self._last_click = HINTS[mode], None
        if self.sketch.outline and mode not in ("Move", "Regions", "Erase"):
            self._edit(self.sketch.closing_region)

    def _step_back(self, _: object) -> None:
        if self._earlier:
            self.sketch, self._last_click = self._earlier.pop(), None
            self._hint.value = HINTS[self._mode.value]
            self._draw()

    def _handle_mouse(self, type: str, coordinates: list[float], **_: Any) -> None:
        xy = self._map.to_pixels(coordinates)
        if self._mode.value == "Exemplars":
            self._drag_box(type, xy)
        elif type == "dblclick" and self._mode.value == "Regions" and self.sketch.outline:
            self._edit(self.sketch.closing_region)
        # A double click arrives as two clicks, and must not be two plants.
        elif type == "click" and not self._is_near(xy, self._last_click, JITTER_PX):
            self._last_click = xy
            self._click(xy)

    def _drag_box(self, event: str, xy: np.ndarray) -> None:
        if event == "mousedown":
            self._pressed = xy
        if self._pressed is None:
            return
        box = shapely.box(*np.minimum(self._pressed, xy), *np.maximum(self._pressed, xy))
        if event == "mousemove":
            self._dragged.data = self._map.features([box])
        elif event in ("mouseup", "mouseout", "contextmenu"):
            is_box = event == "mouseup" and (np.abs(xy - self._pressed) * self._map.screen_px_xy).min() > JITTER_PX
            self._pressed, self._dragged.data = None, self._map.features([])
            if is_box:
                self._edit(lambda: self.sketch.adding("exemplars", self._on_raster(box)))

    def _click(self, xy: np.ndarray) -> None:
        point, sketch = shapely.Point(xy), self.sketch
        match self._mode.value:
            case "Plants":
                self._edit(lambda: sketch.adding("points", self._on_raster(point)))
            case "Corners":
                self._edit(lambda: sketch.adding("corners", point))
            case "Regions" if sketch.outline and self._is_near(xy, np.array(sketch.outline[0].coords[0]), REACH_PX):
                self._edit(sketch.closing_region)
            case "Regions":
                self._edit(lambda: sketch.adding("outline", point))
            case "Erase":
                self._edit(lambda: sketch.erasing(point, REACH_PX / self._map.screen_px_xy.mean()))

    def _is_near(self, xy: np.ndarray, other: np.ndarray | None, screen_px: float) -> bool:
        return other is not None and bool(np.linalg.norm((xy - other) * self._map.screen_px_xy) <= screen_px)

    def _on_raster(self, shape: shapely.Geometry) -> shapely.Geometry:
        if not self._footprint.covers(shape):
            raise LabelError("That is past the edge of the imagery.")
        return shape

    def _edit(self, edited: Callable[[], Sketch]) -> None:
        try:
            sketch = edited()
        except LabelError as error:
            self._hint.value = f"<b>{error}</b>"
            return
        self._earlier.append(self.sketch)
        self.sketch, self._hint.value = sketch, HINTS[self._mode.value]
        self._draw()

    def _draw(self) -> None:
        sketch, features = self.sketch, self._map.features
        self._exemplars.data = features(sketch.exemplars)
        self._regions.data = features([*sketch.regions, *sketch.outline, _path(sketch.outline)])
        closed = len(sketch.corners) == TRIAL_CORNERS
        self._trial.data = features([_path(sketch.corners + sketch.corners[:closed])])
        for badge, xy in zip(self._badges, shapely.get_coordinates(sketch.corners), strict=False):
            badge.location = self._map.to_location(xy)
        self._corners.layers = self._badges[: len(sketch.corners)]
        shown = self._map.show_dots(self._points, shapely.get_coordinates(sketch.points))
        self._undo.disabled = not self._earlier
        notes = ["" if shown else " Zoom in to see the plants.", "" if sketch is self._saved else " Not saved."]
        self._tally.value = f"<b>{sketch.tally()}.</b>{''.join(notes)}"


def _path(points: tuple[shapely.Geometry, ...]) -> shapely.LineString | None:
    return shapely.LineString(points) if len(points) > 1 else None
