"""Motion files that describe themselves: C3D and BVH. Both give points, with columns named like `LASI.x`."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
lazy import c3d
lazy import pybvh

from stream_sba.errors import reading, require
from stream_sba.recording import Input, Recording, as_rows, units_named


def axes(points: Iterable[str]) -> list[str]:
    return [f"{point.strip()}.{axis}" for point in points for axis in "xyz"]


def without_subject(names: Iterable[str]) -> list[str]:
    """'Ann:LASI' is 'LASI', so that different people's trials match. A file of several subjects keeps them."""
    names = [name.strip() for name in names]
    subjects = {name.partition(":")[0] for name in names if ":" in name}
    short = [name.partition(":")[2] or name for name in names]
    return short if len(subjects) == 1 and len(set(short)) == len(set(names)) else names


def read_c3d(path: Path) -> Recording:
    with path.open("rb") as file, reading("a C3D file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of absent analog data, and of a short file, which the count below finds
        reader = c3d.Reader(file)
        require(reader.point_used, "the file holds no points")
        frames = np.array([points for _, points, _ in reader.read_frames(analog_transform=False)])
        require(len(frames) == reader.frame_count, f"cut off after {len(frames)} of {reader.frame_count} frames")
        labels = list(reader.point_labels[: reader.point_used]) if reader.get("POINT:LABELS") else []
        stated = reader.get("POINT:UNITS")
        units = units_named(stated.string_value) if stated else None
        rate = round(float(reader.point_rate), 4)
    points = np.where(frames[..., 3:4] < 0, np.nan, frames[..., :3])  # a negative residual marks a hidden marker
    rows = as_rows(points, audio=False)
    channels = axes(without_subject(labels)) if len(labels) == points.shape[1] else rows.shape[1]
    return Recording(str(path), rows, Input.of(rate, channels, units), "points")


def read_bvh(path: Path) -> Recording:
    """The joints' positions in the world."""
    with reading("a BVH file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of its guess at the vertical axis, which is not used
        motion = pybvh.read_bvh_file(path)
        rows = as_rows(motion.joint_positions(), audio=False)
        source = Input.of(round(1 / motion.frame_time, 2), axes(motion.joint_names))
    return Recording(str(path), rows, source, "points")
