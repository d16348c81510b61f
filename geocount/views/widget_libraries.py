"""The libraries of the `notebook` extra. Import them from here, so that their absence is explained."""

from geocount.errors import GeocountError

try:
    import ipyleaflet
    import ipywidgets
except ImportError as error:
    raise GeocountError(
        f"Interactive maps need {error.name}, which is part of geocount[notebook]. In a clone of geocount, run "
        'pip install ".[notebook]", then restart Jupyter.'
    ) from error

__all__ = ["ipyleaflet", "ipywidgets"]
