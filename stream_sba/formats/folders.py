"""A folder of recordings in place of a manifest."""

from pathlib import Path

from stream_sba.errors import listing, require

_RECORDINGS = set(
    ".wav .flac .ogg .opus .mp3 .aif .aiff .sph .c3d .bvh .trc .mot .sto .csv .tsv .npy .xdf .mcap".split()
)
_LABELS = (".textgrid", ".phn", ".lab", ".ctm", ".txt")  # the first that is there is taken


def folder_entries(folder: Path) -> list[dict[str, str]]:
    """As a manifest's rows. Label files of the same name give timed labels, and otherwise sub-folders are classes."""
    files = sorted(
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
    )
    by_name = {file.as_posix().casefold(): file for file in files}
    recordings = [file for file in files if file.suffix.lower() in _RECORDINGS]
    require(recordings, "the folder holds no recordings")
    labels = {}
    for file in recordings:
        beside = (by_name.get(file.with_suffix(suffix).as_posix().casefold()) for suffix in _LABELS)
        if found := next(filter(None, beside), None):
            labels[file] = found
    if labels:
        bare = listing(file.as_posix() for file in recordings if file not in labels)
        require(not bare, f"other recordings have a label file of the same name beside them, but not {bare}")
        return [{"file": file.as_posix(), "annotation": labels[file].as_posix()} for file in recordings]
    loose = listing(file.name for file in recordings if len(file.parts) == 1)
    require(not loose, f"no label for {loose}: put each in a sub-folder named for its class, or a label file beside it")
    return [{"file": file.as_posix(), "label": file.parts[0]} for file in recordings]
