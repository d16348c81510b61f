"""Every error that geocount raises on purpose. Each message names the file, the value and the fix."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class GeocountError(Exception):
    """Something that the user can put right."""


class RasterError(GeocountError):
    """The imagery cannot be read or counted."""


class VectorError(GeocountError):
    """The plots or exemplars cannot be used."""


class ModelError(GeocountError):
    """The model or its backbone cannot be loaded, or does not suit the input."""


class OptionError(GeocountError):
    """An option has a value that makes no sense."""


class OutputError(GeocountError):
    """The results cannot be written."""


class LabelError(GeocountError):
    """A label file is malformed."""


class RecipeError(GeocountError):
    """A training recipe is malformed."""


class ClusterError(GeocountError):
    """The dask cluster cannot be reached, or cannot do the job."""


class SeasonError(GeocountError):
    """A season's file or flight list is malformed."""


class FieldBookError(GeocountError):
    """A field book is malformed, or does not match the plots."""


def problems_in(error: "ValidationError") -> str:
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")]))
        for problem in error.errors()
    )
