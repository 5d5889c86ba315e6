"""Motion files that describe themselves: C3D and BVH. Both give points, with columns named like `LASI.x`."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
lazy import c3d
lazy import pybvh

from stream_sba.errors import reading, require
from stream_sba.recording import BLOCK_VALUES, Chunk, Input, Opened, Recording, as_rows, units_named


def axes(points: Iterable[str]) -> list[str]:
    return [f"{point.strip()}.{axis}" for point in points for axis in "xyz"]


def without_subject(names: Iterable[str]) -> list[str]:
    """'Ann:LASI' is 'LASI', so that different people's trials match. A file of several subjects keeps them."""
    names = [name.strip() for name in names]
    subjects = {name.partition(":")[0] for name in names if ":" in name}
    short = [name.partition(":")[2] or name for name in names]
    return short if len(subjects) == 1 and len(set(short)) == len(set(names)) else names


def open_c3d(path: Path) -> Opened:
    with _c3d_reader(path) as reader:
        require(reader.point_used, "the file holds no points")
        labels = list(reader.point_labels[: reader.point_used]) if reader.get("POINT:LABELS") else []
        stated = reader.get("POINT:UNITS")
        units = units_named(stated.string_value) if stated else None
        channels = axes(without_subject(labels)) if len(labels) == reader.point_used else 3 * int(reader.point_used)
        source = Input.of(round(float(reader.point_rate), 4), channels, units)
    return Opened(str(path), source, "points", _c3d_chunks(path, BLOCK_VALUES // source.channels))


def _c3d_chunks(path: Path, size: int) -> Iterator[Chunk]:
    with _c3d_reader(path) as reader:
        count = 0
        for batch in batched(
            (points for _, points, _ in reader.read_frames(analog_transform=False)), size, strict=False
        ):
            frames, count = np.array(batch), count + len(batch)
            hidden = frames[..., 3:4] < 0  # by a negative residual
            yield Chunk(0, as_rows(np.where(hidden, np.nan, frames[..., :3]), audio=False))
        require(count == reader.frame_count, f"cut off after {count} of {reader.frame_count} frames")


@contextmanager
def _c3d_reader(path: Path) -> Iterator[Any]:
    with path.open("rb") as file, reading("a C3D file"):
        _hush("c3d")  # of absent analog data, and of a short file, which the count of frames finds
        yield c3d.Reader(file)


def _hush(library: str) -> None:
    """For good, since `catch_warnings` is not safe while threads read other files."""
    warnings.filterwarnings("ignore", module=rf"{library}\b|{__name__}")


def read_bvh(path: Path) -> Recording:
    """The joints' positions in the world."""
    with reading("a BVH file"):
        _hush("pybvh")  # of its guess at the vertical axis, which is not used
        motion = pybvh.read_bvh_file(path)
        rows = as_rows(motion.joint_positions(), audio=False)
        source = Input.of(round(1 / motion.frame_time, 2), axes(motion.joint_names))
    return Recording(str(path), rows, source, "points")
