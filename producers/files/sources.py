"""This module finds the files that a user means by a list of paths."""

import io
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePath
from typing import IO, NamedTuple
from urllib.parse import unquote

from models.errors import StopoutError

_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Source(NamedTuple):
    name: str
    size: int  # on the disk
    open: Callable[[], IO[bytes]]
    # The parts that Spark writes for one table have the same export, so their rows never count as overlap.
    export: str
    partitions: dict[str, str | None]  # the columns that its folders spell, as in `day=2026-03-02`


def sources(paths: Sequence[Path], cleanup: ExitStack) -> list[Source]:
    found: dict[str, Source] = {}
    for path in paths:
        for source in _at(path, cleanup):
            # A file may be named twice, as by itself and by its folder. Only the latter gives it columns.
            real = os.path.realpath(source.name)
            if real not in found or len(source.partitions) > len(found[real].partitions):
                found[real] = source
    return list(found.values())


def _at(path: Path, cleanup: ExitStack) -> list[Source]:
    if path == Path("-"):
        return [_spooled("standard input", sys.stdin.buffer, cleanup)]
    if not path.exists():
        raise StopoutError(f"{path} does not exist")
    if path.is_dir():
        inside = (each for file in _walk(path) for each in _in_file(file, file.relative_to(path), cleanup))
        found = [each for each in inside if each.size]
    elif path.is_file():
        found = list(_in_file(path, PurePath(path.name), cleanup))
    else:
        with path.open("rb") as pipe:
            return [_spooled(str(path), pipe, cleanup)]
    if not found:
        raise StopoutError(f"{path} is {'a folder' if path.is_dir() else 'an archive'} without files")
    return found


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files beneath a folder. Links are followed, unless they lead back to a folder `above`."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(each for each in folder.iterdir() if not _is_hidden(each.name)):
        if entry.is_dir():
            yield from _walk(entry, (*above, real))
        elif entry.is_file():
            yield entry
        elif not entry.exists():
            raise StopoutError(f"{entry} does not exist")


def _is_hidden(name: str) -> bool:
    """Spark, macOS and Excel keep their own files beside the data, such as `_SUCCESS` and `~$a.xlsx`."""
    return name.startswith((".", "_", "~$")) and "=" not in name


def _in_file(path: Path, relative: PurePath, cleanup: ExitStack) -> Iterator[Source]:
    """Yield a file, or the members of an archive. `relative` is its path from the folder that was named."""
    archive = _archive(path, cleanup)
    if archive is None:
        yield _source(str(path), relative, path.stat().st_size, lambda: path.open("rb"))
        return
    for member in archive.infolist():
        inner = PurePath(member.filename)
        if member.file_size and not any(map(_is_hidden, inner.parts)):
            opener = partial(_member, archive, member)
            yield _source(f"{path}/{inner}", relative.parent / inner, member.compress_size, opener)


def _source(name: str, relative: PurePath, size: int, opener: Callable[[], IO[bytes]]) -> Source:
    pairs = (folder.split("=", 1) for folder in relative.parent.parts if "=" in folder)
    partitions = {key: None if text == _NO_PARTITION else unquote(text) for key, text in pairs}
    table = next(folder for folder in Path(name).absolute().parents if "=" not in folder.name)
    return Source(name, size, opener, str(table) if relative.name.startswith("part-") else name, partitions)


def _archive(path: Path, cleanup: ExitStack) -> zipfile.ZipFile | None:
    """Open a ZIP archive, unless it is a workbook. The workbook's reader also explains a damaged one."""
    with path.open("rb") as file:
        if file.read(4) != b"PK\x03\x04":
            return None
    try:
        archive = cleanup.enter_context(zipfile.ZipFile(path))
    except zipfile.BadZipFile, NotImplementedError, ValueError, OSError:
        return None
    return None if _WORKBOOK_PARTS.intersection(archive.namelist()) else archive


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    try:
        file = archive.open(member)
        file.read(16)
        file.seek(0)
    except Exception as error:  # damage, a password and each unknown method have errors of their own
        raise StopoutError(f"cannot be unpacked ({error})") from None
    return file


def _spooled(name: str, pipe: IO[bytes], cleanup: ExitStack) -> Source:
    """Copy a pipe, since a log may be read twice. The copy has no name, so nothing can leave it behind."""
    copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(pipe, copy)
    copy.flush()

    def again() -> IO[bytes]:
        file = io.BufferedReader(io.FileIO(os.dup(copy.fileno())))
        file.seek(0)
        return file

    return Source(name, copy.tell(), again, name, {})
