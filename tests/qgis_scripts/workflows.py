"""What a breeder does with the plugin. Each function returns what came of each run."""

import os
from pathlib import Path

import dialogs
from desktop import draw, map_of
from dialogs import opened, run, scratch, sketch
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
)


def here(name):
    return str(Path(name).absolute())


def on_the_map(picture):
    layers = QgsProject.instance().layerTreeRoot().layerOrder()
    renderers = [f"{layer.name()}: {layer.renderer().type()}" for layer in layers]
    return {"labels": draw(map_of(layers), picture), "renderers": renderers}


def trial(archive, program, ortho, corners, boxes):
    """From an orthomosaic to a map, drawing only in scratch layers."""
    dialogs.install(archive, program)
    # QGIS has started, so these can mislead only its children.
    os.environ.update(dict.fromkeys(["PYTHONHOME", "PROJ_DATA", "PROJ_LIB"], here("qgis")))
    flight, runs = opened(ortho, "Flight"), {}
    drawn = scratch("Point", "Corners", corners)
    layout = {"RANGES": 1, "ROWS": 3, "ALLEY_SIDES": 0.4, "FIRST_ID": 101, "OUTPUT": here("grid.gpkg")}
    runs["grid"] = run("grid", ORTHO=flight, CORNERS=drawn, **layout) | on_the_map("grid-map.png")

    [plots] = QgsProject.instance().mapLayersByName("Plot grid")
    inputs = {"ORTHO": flight, "EXEMPLARS": scratch("Polygon", "Boxes", boxes), "PLOTS": plots}
    inputs |= {"FIELDBOOK": here("book.csv"), "OUTPUT": here("-counts é")}
    runs["count"] = run("count", **inputs) | on_the_map("count.png")
    runs["again"] = run("count", **inputs)
    return runs


def adapting(archive, program, ortho, clicks, plots, boxes):
    dialogs.install(archive, program)
    inputs = {"ORTHO": opened(ortho, "Flight"), "REGIONS": opened(plots, "Plots"), "MODEL": 1}
    inputs |= {"POINTS": scratch("Point", "Clicks", clicks), "EXEMPLARS": opened(boxes, "Boxes")}
    runs = {"cancelled": run("adapt", cancel_when=any, EFFORT=0.1, OUTPUT=here("cancelled/crop.safetensors"), **inputs)}
    runs["adapt"] = run("adapt", EFFORT=0.01, OUTPUT=here("crop.safetensors"), **inputs)
    return runs


def season(archive, program):
    dialogs.install(archive, program)
    runs = {name: run("season", SEASON=here("flights.csv"), OUTPUT=here("season")) for name in ("first", "rerun")}
    assert runs["first"]["ok"], runs["first"]["log"]
    [layer] = QgsProject.instance().mapLayers().values()
    return runs | on_the_map("season.png") | {"temporal": layer.temporalProperties().isActive()}


def awkward(archive, program, ortho):
    """Layers and mishaps, with the stand-in for geocount."""
    dialogs.install(archive, "")
    from geocount_qgis import program as runner
    from processing.core.ProcessingConfig import ProcessingConfig

    flight, plots, runs = opened(ortho, "Flight"), opened(here("plots.gpkg"), "My plots"), {}

    def count(name, **values):
        runs[name] = run("count", **{"ORTHO": flight, "PLOTS": plots, "OUTPUT": here(name)} | values)

    os.environ.update(HOME=here("home"), PATH=here("qgis/bin"), OSGEO4W_ROOT=here("qgis"))
    count("not_installed")
    ProcessingConfig.settings[runner.SETTING].value = here("book.csv")
    count("not_a_program")
    ProcessingConfig.setSettingValue(runner.SETTING, "")
    Path("home/.local/bin").mkdir(parents=True)
    Path("home/.local/bin/geocount").symlink_to(program)
    os.environ.update(dict.fromkeys(["PYTHONPATH", "GDAL_DRIVER_PATH", "LD_LIBRARY_PATH", "HTTPS_PROXY"], "qgis"))
    count("defaults")
    count("dashes", BANDS="--overwrite", ORTHO=opened("-ortho.tif", "Dashed"))
    count("crash")
    runner.STOP_SECONDS = 0.5
    count("stubborn", cancel_when=any)
    count("empty", EXEMPLARS=scratch("Polygon", "Nothing yet", []))

    plots.selectByExpression("plot_id = 'B'")
    count("selected", PLOTS=QgsProcessingFeatureSourceDefinition(plots.id(), True))
    plots.setSubsetString("plot_id <> 'A'")
    bow_tie = "POLYGON ((500000 5399999, 500001 5400000, 500001 5399999, 500000 5400000, 500000 5399999))"
    sketch(plots, bow_tie, "Autogenerate", "E")
    sketch(plots, bow_tie, 2, "F")
    plots.deleteFeature(3)
    plots.changeAttributeValue(2, 1, "Bé")
    plots.changeGeometry(4, QgsGeometry.fromWkt(bow_tie))
    count("edited")
    count("degrees", PLOTS=scratch("Polygon", "GPS", ["POLYGON ((9 48.7, 9.1 48.7, 9 48.8, 9 48.7))"], "EPSG:4326"))

    earlier = opened(here("earlier/plots.geojson"), "Earlier counts")
    earlier.selectAll()
    replacing = {"OUTPUT": here("earlier"), "OVERWRITE": True}
    count("own_input", PLOTS=earlier, **replacing)
    count("own_selection", PLOTS=QgsProcessingFeatureSourceDefinition(earlier.id(), True), **replacing)
    sketch(earlier, bow_tie, "G")
    count("being_edited", **replacing)
    earlier.rollBack()
    count("replacing", **replacing)

    corner = scratch("Point", "Corner", ["POINT (500000 5400000)"])
    layout = {"RANGES": 2, "ROWS": 3, "START": 4, "DIRECTION": 1, "SERPENTINE": True, "FIRST_ID": 0, "ID_STEP": 100}
    layout |= {"PLOT_LENGTH": 5, "PLOT_WIDTH": 1.5, "ROTATION": -12.5, "BUFFER_SIDES": 0.1}
    runs["grid"] = run("grid", CORNERS=corner, OUTPUT=here("grid.gpkg"), **layout)
    sizes = {"RANGES": 2, "ROWS": 3}
    for name, outline, bearing in (
        ("scratch_outline", scratch("Polygon", "Outline", [bow_tie]), None),
        ("geopackage_outline", plots, None),
        ("shapefile_outline", opened(here("outline.shp"), "Boundary"), None),
        ("outline_with_bearing", opened(here("outline.shp"), "Boundary"), 0),
    ):
        runs[name] = run("grid", CORNERS=outline, ROTATION=bearing, OUTPUT=here(f"{name}.gpkg"), **sizes)

    flight.setCrs(QgsCoordinateReferenceSystem("EPSG:23032"))
    count("other_crs")
    return runs
