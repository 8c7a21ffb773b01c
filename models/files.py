"""Where a model or a report may be written, and writing it whole."""

import os
from pathlib import Path

from models.errors import StopoutError


def check_output(path: Path, *inputs: Path | None) -> None:
    """Call it before long work, so that a typo costs nothing."""
    # Saving replaces whatever has the name, and that must not be a device or a pipe.
    if path.exists() and not path.is_file():
        raise StopoutError(f"Cannot write {path}: it is not a file.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise StopoutError(f"Cannot write {path}: it must be in a folder that exists and is writable.")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise StopoutError(f"That would overwrite {path}, which is an input. Give --output another name.")


def save(path: Path, contents: bytes) -> None:
    """Replace the file in one step, since a worker may be watching it."""
    draft = path.with_name(f".stopout-{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StopoutError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if draft.exists():
            draft.unlink()
