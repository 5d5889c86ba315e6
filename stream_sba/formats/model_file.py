"""Model files: safetensors, with a JSON description in the metadata. docs/files.md has the layout."""

import dataclasses
import json
import math
import os
import zlib
from pathlib import Path
from typing import Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np
import safetensors
import safetensors.numpy

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.stumps import Stumps
from stream_sba.errors import SbaError, naming, reading, require
from stream_sba.features.audio import Audio
from stream_sba.features.motion import Motion
from stream_sba.features.pool import Pool
from stream_sba.formats.atomic import write_atomically
from stream_sba.hmm.contexts import Contexts
from stream_sba.hmm.gaussians import Gaussians
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.ngram import NGram
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array
from stream_sba.likeness import Likeness
from stream_sba.model import Decoding, Model
from stream_sba.observations import OnScores, ScoreSpace, Votes
from stream_sba.recording import Input

VERSION = 1
MAX_BYTES = 2**31  # of all arrays, once inflated
_KEY = "stream-sba"

# These names, and the parts' field names, are the format. To change one, raise VERSION and migrate.
_PARTS = {
    part.__name__: part
    for part in (
        *(Model, Audio, Motion, Input, Pool, Topology, NGram, Contexts, Decoding, Likeness),
        *(Ensemble, Stumps, Mixtures, Gaussians, ScoreSpace, OnScores, Votes),
    )
}
_DTYPES = {"|i1", "<u2", "<i4", "<f4", "<f8"}


def bundled_models() -> dict[str, Path]:
    """They are inside an installed package, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "models" if (package / "models").is_dir() else package.parent / "models"
    return {path.stem: path for path in sorted(folder.glob("*.sba"))}


def is_model_file(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return _KEY in (file.metadata() or {})
    except safetensors.SafetensorError, OSError:
        return False


def save(model: Model, path: str | os.PathLike[str]) -> None:
    tensors: dict[str, Array] = {}

    def describe(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            tensors[name] = np.frombuffer(zlib.compress(value.tobytes()), np.uint8)
            return {"tensor": name, "dtype": value.dtype.str, "shape": value.shape}
        if dataclasses.is_dataclass(value):
            fields = {f.name: describe(getattr(value, f.name), f"{name}.{f.name}") for f in dataclasses.fields(value)}
            return {"part": type(value).__name__, "fields": fields}
        return {"notes": value} if isinstance(value, dict) else value

    description = describe(model, "model")
    header = json.dumps({"version": VERSION, "checksum": _checksum(description), "model": description})
    write_atomically(path, safetensors.numpy.save(tensors, {_KEY: header}))


def locate(model: str | os.PathLike[str]) -> Path:
    if Path(model).is_file():
        return Path(model)
    bundled = bundled_models()
    require(os.fspath(model) in bundled, f"no such model file, and the bundled ones are: {', '.join(bundled)}")
    return bundled[os.fspath(model)]


def load(model: str | os.PathLike[str], most_bytes: int = MAX_BYTES) -> Model:
    """Read a model file, or a bundled model by name."""
    with naming(model):
        with reading("a model file"), safetensors.safe_open(locate(model), "numpy") as file:
            header = json.loads(file.metadata()[_KEY])
            require(
                header["version"] == VERSION,
                f"its format is version {header['version']}, and this release reads {VERSION}: upgrade stream-sba",
            )
            with naming("the model file is damaged"):
                require(header["checksum"] == _checksum(header["model"]), "its checksum is wrong")
                loaded = _Builder(file, most_bytes).build(header["model"])
        if not isinstance(loaded, Model):
            raise SbaError("not a model file")
        return loaded


def _checksum(description: Any) -> int:
    """Of the description alone: zlib keeps a checksum of each array."""
    return zlib.crc32(json.dumps(description).encode())


def _is_a(kind: Any, value: Any) -> bool:
    """Whether a field's value is as its annotation says. Numbers must also be small enough for the kernels."""
    origin, members = get_origin(kind), get_args(kind)
    if isinstance(origin, TypeAliasType):  # as NDArray is
        return _is_a(origin.__value__, value)
    if origin is Union:
        return any(_is_a(member, value) for member in members)
    if origin is tuple and isinstance(value, tuple):
        members = members[:1] * len(value) if members[-1] is ... else members
        return len(members) == len(value) and all(map(_is_a, members, value, strict=False))
    if kind in (int, float):
        return type(value) in (int, kind) and abs(value) < (2**31 if kind is int else 1e38)
    return isinstance(value, origin or kind)


class _Builder:
    """Turns a description back into parts, each of which checks itself as it is made."""

    def __init__(self, file: Any, most_bytes: int) -> None:
        self._file, self._most, self._room = file, most_bytes, most_bytes

    def build(self, value: Any) -> Any:
        match value:
            case {"part": part, "fields": fields}:
                kinds = get_type_hints(_PARTS[part])
                values = {name: self.build(field) for name, field in fields.items()}
                for name, field in values.items():
                    require(_is_a(kinds[name], field), f"{part}.{name} is of the wrong type or size")
                return _PARTS[part](**values)
            case {"tensor": name, "dtype": dtype, "shape": shape}:
                return self._array(name, dtype, shape)
            case {"notes": notes}:
                return notes
        return tuple(value) if isinstance(value, list) else value

    def _array(self, name: str, dtype: str, shape: list[int]) -> Array:
        require(dtype in _DTYPES and min(shape) >= 0, f"{name} has an unknown type or shape")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._room -= size
        require(self._room >= 0, f"its arrays take more than the limit of {self._most >> 20} MiB")
        inflater = zlib.decompressobj()
        data = inflater.decompress(self._file.get_tensor(name), size + 1)
        require(inflater.eof and len(data) == size, f"{name} has the wrong size")
        array = np.frombuffer(data, dtype).reshape(shape).copy()  # a read-only array would compile kernels anew
        require(array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} holds values that are not finite")
        return array
