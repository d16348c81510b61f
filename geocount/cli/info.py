from geocount.cli import options


def info(
    ortho: options.Ortho,
    exemplars: options.Exemplars = None,
    model: options.Model = "tasselnetv4",
    resolution: options.Resolution = None,
    bands: options.Bands = None,
    device: options.Device = "auto",
) -> None:
    """Show what geocount sees in a raster, and how long counting it would take."""
    from geocount.inspection import describe

    for label, text in describe(ortho, exemplars, model, resolution, bands, device):
        print(f"{label + ':':<16}{text}", flush=True)
