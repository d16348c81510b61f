"""Paths and URLs."""

import re
import shutil
import tempfile
import weakref
from pathlib import Path


def is_remote(location: str) -> bool:
    return "://" in location or location.startswith("/vsi")


def without_credentials(text: str) -> str:
    """Drop passwords and signatures from any URLs, so that messages and run.json can be shared."""
    text = re.sub(r"://[^/\s]*@", "://", text)
    return re.sub(r"((?:://|/vsi)[^\s?]*)\?[^\s']*", r"\1", text)


class TemporaryFolder:
    """Lives as long as anything refers to it. A copy that is sent to a worker never removes it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="geocount-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
