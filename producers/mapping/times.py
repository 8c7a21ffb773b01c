"""This module reads cells as moments: epoch numbers, and dates with a time of day as people spell them."""

import re
from contextlib import suppress
from datetime import date, datetime

import polars as pl

from models.schema.events import MAX_EPOCH_MS, MIN_EPOCH_MS
from models.schema.table import SCHEMA
from producers.mapping.block import nothing
from producers.mapping.cells import ROUNDED
from producers.mapping.conventions import Convention, Conventions, Unreadable
from producers.mapping.values import Parsed, are_missing, one_by_one

TOO_SMALL = "is too small for an epoch time"

# From 1998 to 2100. In these years the size of an epoch number shows its unit.
_RECENT_MS = 883_612_800_000, 4_102_444_800_000
_YEAR_ONE_MS = -62_135_596_800_000
_NOT_A_TIME = "is not a date with a time of day, such as 2020-03-01T10:15:00Z"
_MOMENT = (
    r"(?i)^\s*(?P<date>.*?\d\.?)(?:T|_|,?\s+(?:at\s+)?)"
    r"(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d|60)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[AP])\.?M\.?)?"
    r"\s*(?P<utc>Z|UTC|GMT)?\s*(?:(?P<sign>[+-])(?P<hours>[01]?\d|2[0-3]):?(?P<minutes>[0-5]\d)?"
    r"(?:\s*(?:\[.*\]|\(.*\)|[A-Z]{3,4}))?)?\s*$"
).replace(r"\d", "[0-9]")
_COMPACT = r"^((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])T?([0-2][0-9])([0-5][0-9])([0-5][0-9])"
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|(?<!-)\d\d)\.?")
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def times(cells: pl.Series, conventions: Conventions, zone: str | None) -> Parsed:
    if isinstance(cells.dtype, pl.Datetime):
        # Polars cannot even shift or print a moment that is far enough out.
        clock = cells.dt.epoch("ms").clip(2 * _YEAR_ONE_MS, 2 * MAX_EPOCH_MS)
        parsed = Parsed(clock) if cells.dtype.time_zone else _in_zone(clock, zone)
    else:
        parsed = _from_text(cells.cast(pl.String), conventions, zone)
    parsed = parsed.refusing(parsed.values > MAX_EPOCH_MS, "is after the year 9000")
    parsed = parsed.refusing(parsed.values < _YEAR_ONE_MS, "is before the year 1")
    return parsed._replace(values=parsed.values.cast(SCHEMA["time"]))


def _from_text(text: pl.Series, conventions: Conventions, zone: str | None) -> Parsed:
    """Each spelling reads the cells that the ones before it left, the quickest first."""
    values, causes = nothing(text, pl.Int64), nothing(text, pl.String)
    left = text.is_not_null().arg_true()
    for read in (_usual, _epoch, _spelled):
        if not len(left):
            break
        whole = len(left) == len(text)
        part = read(text if whole else text.gather(left), conventions, zone)
        values = part.values if whole else values.scatter(left, part.values)
        done = part.values.is_not_null()
        if part.causes is not None:
            causes, done = causes.scatter(left, part.causes), done | part.causes.is_not_null()
        left = left.filter(~done)
    return Parsed(values, causes if causes.null_count() < len(causes) else None)


def _usual(text: pl.Series, conventions: Conventions, zone: str | None) -> Parsed:
    """Read the few fixed layouts that programs write, which Polars reads far faster than the others."""
    layout = re.fullmatch(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.(\d{3}|\d{6}))?(Z|\+00:00|)", text[0])
    if not layout:
        return Parsed(nothing(text, pl.Int64))
    between, fraction, suffix = layout.groups()
    pattern = f"%Y-%m-%d{between}%H:%M:%S{f'.%{len(fraction)}f' if fraction else ''}{suffix}"
    moments = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).dt.epoch("us") // 1000
    # Polars would also take 20-03-01 for a day in the year 20.
    moments = moments.set(text.str.len_bytes() != len(text[0]), None)
    return Parsed(moments) if suffix else _in_zone(moments, zone)


def _epoch(text: pl.Series, conventions: Conventions, zone: str | None) -> Parsed:
    text = text.str.strip_chars()
    number = text.cast(pl.Float64, strict=False).fill_nan(None)
    if number.null_count() == len(number):
        return Parsed(nothing(text, pl.Int64))
    number = number.set(text.str.contains(_COMPACT + "$"), None)
    if conventions.options.epoch_seconds:
        number = (number * 1000).round(3)
    elif (number > MAX_EPOCH_MS).any():
        whole = text.cast(pl.Int64, strict=False).fill_null(number.cast(pl.Int64, strict=False))
        for per_ms in (10**3, 10**6):  # microseconds and nanoseconds
            is_finer = (whole // per_ms).is_between(*_RECENT_MS).fill_null(False)
            number = (whole // per_ms).cast(pl.Float64).zip_with(is_finer, number)
    parsed = Parsed(number.clip(0, MAX_EPOCH_MS + 1).cast(pl.Int64))
    parsed = parsed.refusing(text.str.contains(f"^{ROUNDED}$"), "was rounded by a spreadsheet")
    if conventions.options.epoch_seconds:
        return parsed.refusing(number < MIN_EPOCH_MS, TOO_SMALL)
    # Times that count from a learner's start pass through the range of epoch seconds too.
    is_early = number < MIN_EPOCH_MS
    if (number.filter(is_early) * 1000).is_between(*_RECENT_MS).sum() > is_early.sum() / 2:
        return parsed.refusing(is_early, "looks like epoch seconds. If so, add --epoch-seconds")
    return parsed.refusing(is_early, TOO_SMALL)


def _spelled(text: pl.Series, conventions: Conventions, zone: str | None) -> Parsed:
    parts = text.str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6").str.extract_groups(_MOMENT).struct.unnest()
    days = one_by_one(parts["date"], lambda cell: _day(cell, conventions.dates), nothing(text, pl.Date))

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    half, hour = pl.col("half").str.to_uppercase(), number("hour")
    hours = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "P"))
    seconds = (hours * 60 + number("minute")) * 60 + number("second")
    milliseconds = (pl.col("fraction") + "00").str.head(3).cast(pl.Int64).fill_null(0)
    ahead = (number("hours") * 60 + number("minutes")) * pl.when(sign="-").then(-60_000).otherwise(60_000)
    read = parts.select(
        clock=pl.when(hour <= pl.when(half.is_null()).then(23).otherwise(12)).then(
            pl.lit(days.values).dt.epoch("ms") + seconds * 1000 + milliseconds - ahead
        ),
        local=pl.col("utc").is_null() & pl.col("sign").is_null(),
    )
    local = _in_zone(read["clock"].set(~read["local"], None), zone)
    causes = local.causes if days.causes is None else days.causes
    if days.causes is not None and local.causes is not None:
        causes = local.causes.fill_null(days.causes)
    parsed = Parsed(local.values.zip_with(read["local"], read["clock"]), causes)
    return parsed.refusing(~are_missing(text.set(read["clock"].is_not_null(), None)), _NOT_A_TIME)


def _in_zone(clock: pl.Series, zone: str | None) -> Parsed:
    """Return the moments for the readings of a local clock, given as if that clock showed UTC."""
    if zone is None:
        return Parsed(clock).refusing(
            clock.is_not_null(), "has no offset. Name the clock's zone, as in --timezone Europe/Berlin"
        )
    local = clock.cast(pl.Datetime("ms")).dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    return Parsed(local.dt.epoch("ms")).refusing(
        local.is_null() & clock.is_not_null(),
        f"came twice or never in {zone}, as the clocks changed: write it with its offset",
    )


def _day(text: str, order: Convention) -> date:
    """Read a date. Two defaults show whether dateutil had to make up a part of it."""
    from dateutil.parser import parse

    numbers = _YEAR_LAST.fullmatch(text)
    with suppress(ValueError, OverflowError):
        if not numbers and not re.search(r"^\d{4}\b|[a-z]{3}", text, re.IGNORECASE):
            raise ValueError("20-03-14 may start with the year or with the day")
        # Dates with points always start with the day.
        way = numbers and (order.given or ("day-first" if numbers[2] == "." else None))
        day, *others = {parse(text, default=each, dayfirst=way == "day-first").date() for each in _DEFAULTS}
        if numbers and not way and day.day <= 12 and day.day != day.month:
            day = day if order.way(text) == "month-first" else day.replace(month=day.day, day=day.month)
        found = numbers and ("day-first" if day.day == int(numbers[1]) else "month-first")
        if found and day.day > 12:
            order.seen.add(found)
        if not others and not (way and day.day > 12 and found != way):
            return day
    raise Unreadable("has a date that does not exist, or is spelled in an unknown way")
