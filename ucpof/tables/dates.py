"""Finds the column of dates, and reads its days as people write them. The time of day is dropped."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, Literal

from dateutil.parser import parse

from ucpof.errors import InputError
from ucpof.tables.detect.columns import asked_column, head_values, own_columns
from ucpof.tables.table import Table, excerpt, listing

DateOrder = Literal["dmy", "mdy", "ymd"]
ORDERS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}

_DATE_NAME = re.compile(r"date|time|datum|fecha|日期|时间|\b(?:day|ts|when)\b|[_ ](?:at|on)$", re.IGNORECASE)
_ARRIVAL_NAME = re.compile("creat|receiv|open|submit|erstellt", re.IGNORECASE)
# With its zone, and the words before it.
_TIME = re.compile(
    r"(?:T|,? (?:at|um) )?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\b\.?)?"
    r"(?: ?(?:Z|Uhr|(?-i:[A-Z]{3,5}))\b)?(?: ?[+-]\d\d(?::?\d\d)?\b)?(?: \(.*\))?",
    re.IGNORECASE,
)
_THREE_NUMBERS = re.compile(r"(\d{1,4}) ?[-/.年년] ?(\d\d?) ?[-/.月월] ?(\d{1,4})[.日일]?")
_MAX_CHARACTERS = 80


def find_date_column(table: Table, wanted: str | None) -> str | None:
    """Of several, the one that says when a row came."""
    if wanted is not None:
        return asked_column(table, wanted, "--date-column")
    found = [column for column in own_columns(table) if _holds_dates(table, column)]
    found = [column for column in found if _ARRIVAL_NAME.search(column)] or found
    if len(found) > 1:
        raise InputError(f"{table.name} has dates in {listing(found)}. Name one with --date-column.")
    return found[0] if found else None


def day_part(value: Any) -> str:
    """A cell as text, without its time of day. Rows of one day then need reading only once."""
    text = _TIME.sub(" ", " ".join(str(value)[:_MAX_CHARACTERS].split())).strip(" ,")
    if not re.fullmatch(r"\d{5,}(\.\d+)?", text):
        return text
    digits = len(text.partition(".")[0])
    with suppress(OverflowError):
        if digits == 5 and float(text) > 30_000:  # A spreadsheet counts days.
            return str(date(1899, 12, 30) + timedelta(float(text)))
        if digits in (10, 13, 16, 19):  # Unix time in seconds, or in their thousandths and so on.
            return str(date(1970, 1, 1) + timedelta(seconds=int(text[:10])))
    return f"{text[:4]}-{text[4:6]}-{text[6:8]}" if digits in (8, 14) and text[:2] in ("19", "20") else text


def read_days(places: Mapping[str, str], order: DateOrder | None = None) -> dict[str, date]:
    """The day of each `day_part` in `places`, which says where it stands. One order must fit them all."""
    if order is not None and order not in ORDERS:
        raise InputError(f"The order of a date must be dmy, mdy or ymd, not {order!r}.")
    tried = {each: {text: _day(text, each) for text in places} for each in ([order] if order else ORDERS)}
    fitting = {each: days for each, all_ in tried.items() if len(days := _valid(all_)) == len(places)}
    if not fitting:
        each = max(tried, key=lambda each: len(_valid(tried[each])))
        text = next(text for text, day in tried[each].items() if day is None)
        how = f" with the {ORDERS[each]}" if any(_day(text, other) for other in ORDERS) else ""
        raise InputError(
            f"{places[text]}: {excerpt(text)} is not a date{how}. Write it as 2026-03-31, or name another "
            "column with --date-column."
        )
    # Nearly all of 03/04/26 and its like can be read year first, which then strews them over decades.
    spans = {each: max(days.values()) - min(days.values()) for each, days in fitting.items() if days}
    if "ymd" in spans and spans["ymd"] > min(spans.values()) + timedelta(366):
        del fitting["ymd"]
    first, *_ = fitting.values()
    for text in places:
        if len(readings := {days[text]: each for each, days in fitting.items()}) > 1:
            options = " or ".join(f"{day:%d %B %Y} (--date-order {each})" for day, each in readings.items())
            raise InputError(f"{places[text]}: is {excerpt(text)} {options}? No row of the file tells.")
    return first


def _valid(days: Mapping[str, date | None]) -> dict[str, date]:
    return {text: day for text, day in days.items() if day}


def _day(text: str, order: DateOrder) -> date | None:
    """A year of four digits says where it stands itself."""
    with suppress(ValueError, OverflowError):
        if numbers := _THREE_NUMBERS.fullmatch(text):
            parts = dict(zip("ymd" if len(numbers[1]) == 4 else order, numbers.groups(), strict=True))
            year = int(parts["y"]) + 2000 * (len(parts["y"]) == 2)
            return date(year, int(parts["m"]), int(parts["d"])) if year > 1900 else None
        if re.search("[A-Za-z]{3}", text):  # Where a part is missing, the two defaults differ.
            one, other = (parse(text, default=datetime(at, at, at), ignoretz=True) for at in (4, 8))
            return one.date() if one == other else None
    return None


def _holds_dates(table: Table, column: str) -> bool:
    """Plain numbers do only under a name that says so."""
    values = head_values(table, column)
    named = _DATE_NAME.search(column) or _ARRIVAL_NAME.search(column)
    dates = (
        any(_day(day_part(value), order) for order in ORDERS)
        for value in values
        if named or not str(value).replace(".", "", 1).isdecimal()
    )
    return sum(dates) > len(values) / 2
