"""Every file that Stopout writes goes through here, so that it appears whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from models.errors import StopoutError


def check_output(path: Path, *inputs: Path | None) -> None:
    """Refuse a path that cannot be written. Call it before long work, so that a typo costs nothing."""
    # Saving replaces whatever has the name, and that must not be a device or a pipe.
    if path.exists() and not path.is_file():
        raise StopoutError(f"Cannot write {path}: it is not a file.")
    folder = path.resolve().parent
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise StopoutError(f"Cannot write {path}: it must be in a folder that exists and is writable.")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise StopoutError(f"That would overwrite {path}, which is an input. Give the output another name.")


def save(path: Path, contents: bytes) -> None:
    with replacing(path) as file, explain_failure(path):
        file.write(contents)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[IO[bytes]]:
    """Yield a draft that replaces the file in one step, unless the block fails or is interrupted.

    A file keeps its permissions. A new one that is `private` is for its owner alone.
    """
    check_output(path)
    target = path.resolve()
    draft = target.with_name(f".stopout-{secrets.token_hex(8)}.part")
    # The draft gets an existing file's permissions only at the end, and must not be more open until then.
    mode = 0o600 if private or target.exists() else 0o666
    file = None
    try:
        with explain_failure(path):
            file = open(draft, "xb", opener=partial(os.open, mode=mode))  # noqa: SIM115
        yield file
        with explain_failure(path):
            file.flush()
            os.fsync(file.fileno())
            file.close()
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        if file:
            with suppress(OSError):  # on a full disk, closing repeats the error that is on its way out
                file.close()
        draft.unlink(missing_ok=True)


@contextmanager
def scratch_file(beside: Path) -> Iterator[IO[bytes]]:
    """Yield a file on the same disk. It has no name, so nothing of it can be left behind."""
    with explain_failure(beside):
        file = tempfile.TemporaryFile(dir=beside.resolve().parent)  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):
            file.close()


@contextmanager
def explain_failure(path: Path) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into one line that names the user's file."""
    try:
        yield
    except OSError as error:
        raise StopoutError(f"Cannot write {path}: {error.strerror or error}.") from error
