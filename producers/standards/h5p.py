"""This module knows what H5P does differently from other senders of xAPI."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_CONTENT_ID = "http://h5p.org/x-api/h5p-local-content-id"
_PART = re.compile(r"[?&]subContentId=.*")
_LIBRARY = re.compile(r"h5p\.org/libraries/H5P\.(\w+)")
# These report their whole set as one more answer, without calling it compound.
_SETS = {"Summary", "SingleChoiceSet"}


class Content(NamedTuple):
    whole: str  # names the outermost content, however deep the statement's object lies in it
    is_part: bool
    has_questions: bool


def content(iri: str, extensions: Mapping[str, object], categories: Iterable[str]) -> Content | None:
    """Describe the H5P content that a statement is about, if it is about any."""
    libraries = {found[1] for category in categories if (found := _LIBRARY.search(category))}
    whole, is_part = _PART.subn("", iri)
    if not (libraries or is_part or _CONTENT_ID in extensions):
        return None
    # A player that has no address of its own writes JavaScript's word for nothing.
    if whole in ("", "undefined"):
        whole = f"h5p {extensions.get(_CONTENT_ID)}"
    return Content(whole, bool(is_part), bool(libraries & _SETS))
