"""Audio files, through libsndfile."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import soundfile

from stream_sba.errors import SbaError, require
from stream_sba.recording import BLOCK_VALUES, Chunk, Input, Opened

# libsndfile reads as much as there is of a file that was cut off, and says so only in its log.
_SHORT_CHUNK = re.compile(r"^\s*(?:data|SSND|Data Size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_SHORT_OGG = re.compile("lacks an end-of-stream bit|Junk after the last page|without an End-Of-Stream")
_UNRECOGNIZED = 1  # SF_ERR_UNRECOGNISED_FORMAT
_UNKNOWN_LENGTH = 0x7F000000  # programs that write to a pipe claim a length near 2 or 4 GB


class _Forward(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Or soundfile would seek after each read, which upsets the MP3 decoder."""
        return False


def open_audio(path: Path) -> Opened:
    with _sound_file(path) as file:
        require(file.frames < 2**40 and not _SHORT_OGG.search(file.extra_info), "the audio is cut off")
        for promised, found in _SHORT_CHUNK.findall(file.extra_info):
            whole = not int(found) + 1 < int(promised) < _UNKNOWN_LENGTH
            require(whole, f"the audio is cut off: {found} of its {promised} bytes are there")
        return Opened(str(path), Input(float(file.samplerate), file.channels), "audio", _chunks(path))


def _chunks(path: Path) -> Iterator[Chunk]:
    with _sound_file(path) as file:
        count, most = 0, BLOCK_VALUES // file.channels
        # A short read is a view that keeps its whole buffer alive, so ask for no more than is likely to be there.
        while len(rows := file.read(min(most, max(file.frames - count, 1024)), "float32", always_2d=True)):
            count += len(rows)
            yield Chunk(0, rows)
        estimated = file.format == "MP3"
        require(estimated or count == file.frames, f"the audio is cut off after {count} of {file.frames} samples")


@contextmanager
def _sound_file(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        with _Forward(path) as file:
            yield file
    except soundfile.LibsndfileError as error:
        require(
            error.code != _UNRECOGNIZED, "not audio, and its name does not end in .c3d, .bvh, .trc, .csv or the like"
        )
        raise SbaError(f"not audio that can be read, or cut off ({error.error_string.rstrip('.')})") from error
