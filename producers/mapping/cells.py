"""This module writes text into a CSV cell so that it stays text, and reads it back.

An apostrophe goes before text that a spreadsheet would run, or that our own reader would tidy.
"""

import polars as pl

# How R, databases and spreadsheets write a missing value.
MISSING = ("NA", "NULL", "null", "NaN", "#N/A", r"\N")
# A whole number after a data frame held it as a float, and a long one after a spreadsheet rounded it.
FLOATED = r"-?[0-9]+\.0"
ROUNDED = r"[0-9](?:[.,][0-9]{1,5})?E\+[0-9]{2}"

_FORMULA = r"[=+\-@＝＋－＠]"  # noqa: RUF001
_ANY_MISSING = "|".join(map(pl.escape_regex, MISSING))
_FRAGILE = rf"(?s)'*(?:{_FORMULA}|\s|(?:.*\s|{FLOATED}|{ROUNDED}|{_ANY_MISSING})$)"
# A spreadsheet that expects another separator starts a new cell in the middle of ours.
_BREAK, _INNER = r"([;\t\r\n])", rf"""('*[ "]*{_FORMULA})"""


def protect(frame: pl.DataFrame) -> pl.DataFrame:
    # Few columns need it, and most repeat a few texts.
    needs = frame.select(pl.col(pl.String).unique().str.contains(f"^{_FRAGILE}|{_BREAK}").any())
    return frame.with_columns(_protected(frame[column.name]) for column in needs if column.item())


def _protected(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace_all(_BREAK + _INNER, "$1'$2")
    return ("'" + cells).zip_with(cells.str.contains(f"^{_FRAGILE}"), cells).alias(cells.name)


def recover(cells: pl.Series, *, is_id: bool) -> pl.Series:
    """Return the text that each cell stands for."""
    if not cells.str.contains(rf"^\s|\s$|'|\.0$|^(?:{_ANY_MISSING})$").any():
        return cells
    cell = pl.first()
    tidy = cell.str.strip_chars().replace(MISSING, [None] * len(MISSING))
    if is_id and cells.str.contains(rf"^\s*(?:{FLOATED}|-?[0-9]*|{_ANY_MISSING})\s*$").all():
        tidy = tidy.str.strip_suffix(".0")
    text = pl.when(cell.str.contains(f"^'{_FRAGILE}")).then(cell.str.slice(1)).otherwise(tidy)
    return cells.to_frame().select(text.str.replace_all(f"{_BREAK}'{_INNER}", "$1$2")).to_series()
