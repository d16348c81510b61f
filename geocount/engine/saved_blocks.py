"""The network's output per block, kept on disk so that a job can continue, or be summed over other plots."""

import io
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from geocount.engine.job import CountedBlock
from geocount.engine.tiling import Block, Tiling
from geocount.errors import OutputError


def pack(block: CountedBlock) -> bytes:
    packed = io.BytesIO()
    picture = np.frombuffer(block.picture, np.uint8)
    np.savez_compressed(packed, canvas=block.canvas, tiles_run=block.tiles_run, runtime=block.runtime, picture=picture)
    return packed.getvalue()


def unpack(packed: bytes) -> CountedBlock:
    with np.load(io.BytesIO(packed)) as file:
        return CountedBlock(file["canvas"], int(file["tiles_run"]), str(file["runtime"]), file["picture"].tobytes())


@dataclass(frozen=True)
class SavedBlocks:
    """The folder must belong to one job: the same pixels, model and settings."""

    folder: Path

    def shape(self, preferred: tuple[int, int]) -> tuple[int, int]:
        """Tiles per block. A job that continues on another cluster keeps the blocks that it began with."""
        if self._stored_shape() is None:
            self._write(f"{preferred[0]}x{preferred[1]}.shape", b"")
        return self._stored_shape() or preferred

    def _stored_shape(self) -> tuple[int, int] | None:
        found = next(
            filter(None, (re.fullmatch(r"(\d+)x(\d+)", path.stem) for path in self.folder.glob("*.shape"))), None
        )
        return (int(found[1]), int(found[2])) if found else None

    def tiles_held(self, tiling: Tiling) -> int:
        blocks = tiling.blocks(shape) if (shape := self._stored_shape()) else []
        return sum(len(block.rows) * len(block.columns) for block in blocks if self.has(block))

    def has(self, block: Block) -> bool:
        """A power cut can leave a file that has its name but not its contents."""
        try:
            unpack((self.folder / self._name(block)).read_bytes())
        except (OSError, ValueError, EOFError, BadZipFile, zlib.error):
            return False
        return True

    def read(self, block: Block) -> bytes:
        return (self.folder / self._name(block)).read_bytes()

    def write(self, block: Block, packed: bytes) -> None:
        self._write(self._name(block), packed)

    def _name(self, block: Block) -> str:
        return f"{block.rows.start}-{block.columns.start}.npz"

    def _write(self, name: str, contents: bytes) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / "partial").write_bytes(contents)
            (self.folder / "partial").replace(self.folder / name)
        except OSError as error:
            raise OutputError(
                f"Cannot write to {self.folder}: {error.strerror}. Check that the disk has room."
            ) from error
