"""The state of a training's long loops, in a folder, so that the same training can go on after an interruption."""

import hashlib
import logging
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path

import numpy as np

from stream_sba.errors import SbaError, naming
from stream_sba.formats.atomic import drafting
from stream_sba.kernel import Array
from stream_sba.recording import Recording

_INTERVAL = 20.0  # seconds

log = logging.getLogger(__name__)


class Checkpoint:
    """What lies between the loops is computed again, and comes out the same. Files hold arrays, never pickles."""

    def __init__(self, folder: Path, settings: object, recordings: Sequence[Recording]) -> None:
        key = hashlib.sha256(repr((version("stream-sba"), settings)).encode())
        for r in recordings:
            key.update(repr((r.checksum, r.input, r.signal, r.label, r.truth, r.sequence, r.group)).encode())
        self._folder, self._key, self._loops, self._saved = folder, key.hexdigest()[:16], count(), time.monotonic()
        if any(folder.glob(f"sba-{self._key}-*.npz")):
            log.info("Going on from %s", folder)

    def steps(self, state: Sequence[Array], total: int) -> Iterator[int]:
        path = self._folder / f"sba-{self._key}-{next(self._loops)}.npz"
        for step in range(_restore(path, state), total):
            yield step
            if time.monotonic() - self._saved >= _INTERVAL or (step + 1 == total and self._folder.exists()):
                self._save(path, [np.array(step + 1), *state])

    def _save(self, path: Path, arrays: Sequence[Array]) -> None:
        try:
            with naming(self._folder):
                self._folder.mkdir(exist_ok=True)
            with drafting(path) as file:
                np.savez(file, *arrays)
        except SbaError as error:
            log.warning("Training goes on without a checkpoint: %s", error)
        self._saved = time.monotonic()

    def remove(self) -> None:
        """Also those of other settings or data. Any other file stays."""
        with suppress(OSError):
            for path in self._folder.glob(f"sba-{16 * '[0-9a-f]'}-*.npz"):
                path.unlink()
            self._folder.rmdir()


def _restore(path: Path, state: Sequence[Array]) -> int:
    """Returns the steps that are done. A damaged file counts as none."""
    try:
        with np.load(path) as file:
            done, *found = file.values()
    except OSError, ValueError, EOFError, zipfile.BadZipFile:
        return 0
    if [array.shape for array in found] != [array.shape for array in state]:
        return 0
    for array, saved in zip(state, found, strict=True):
        array[...] = saved
    return int(done)
