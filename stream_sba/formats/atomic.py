"""Writing a file whole or not at all."""

import os
import uuid
from pathlib import Path

from stream_sba.errors import naming


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    with naming(path):
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
