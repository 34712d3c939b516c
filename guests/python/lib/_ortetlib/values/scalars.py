"""Dates, exact numbers and UUIDs."""

from __future__ import annotations

import array
import os
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any
from uuid import UUID
from zoneinfo import ZoneInfo

if TYPE_CHECKING:
    from .walk import Joiner

Split = tuple[Any, Any]  # a plain form, and its types or None

PLAIN = frozenset((type(None), bool, int, float, str, bytes))
_MICROSECOND = timedelta(microseconds=1)

# Turning digits into an int takes time with the square of their number. This is Python's own bound.
_MOST_DIGITS = 4300
_DIGITS = rf"[0-9]{{1,{_MOST_DIGITS}}}"
_FRACTION = re.compile(rf"[+-]?{_DIGITS}(/{_DIGITS})?")
# With a vast exponent a few bytes would stand for more digits than memory holds.
_DECIMAL = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE].{1,5})?|Infinity|NaN)")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-][\d:.]+|)", re.ASCII)
_ZONE = re.compile(r"[\w+-]{1,32}(/[\w+-]{1,32}){0,2}", re.ASCII)


def with_head(head: Any, found: Split) -> Split:
    plain, types = found
    return plain, [head, *types[1:]] if types else head


def hashable(item: Any) -> Any:
    """A list can only have been a tuple where it is a key, a member or a label."""
    return tuple(map(hashable, item)) if type(item) is list else item


def zone_name(zone: tzinfo | None) -> str | None:
    return getattr(zone, "key", None) or getattr(zone, "zone", None)  # the latter is pytz's


def find_zone(joiner: Joiner, name: Any) -> Any:
    is_name = type(name) is str and _ZONE.fullmatch(name)
    return joiner.remember(1000, ZoneInfo, name) if is_name else None


def _split_datetime(moment: datetime) -> Split:
    zone = zone_name(moment.tzinfo)
    return moment.isoformat(), {"type": "datetime", "zone": zone} if zone else "datetime"


def split_duration(nanoseconds: int) -> Split:
    seconds = nanoseconds / 10**9
    if nanoseconds % 1000 == 0 and abs(seconds) < 2**32:
        return seconds, "timedelta"
    return seconds, {"type": "timedelta", "nanoseconds": nanoseconds}


SPLITTERS: dict[type, Callable[[Any], Split]] = {
    datetime: _split_datetime,  # before date, which it derives from
    date: lambda day: (day.isoformat(), "date"),
    time: lambda clock: (clock.isoformat(), "time"),
    timedelta: lambda span: split_duration(span // _MICROSECOND * 1000),
    Decimal: lambda number: (Decimal.__str__(number).replace("e", "E"), "decimal"),
    Fraction: lambda number: (Fraction.__str__(number), "fraction"),
    complex: lambda number: ([float(number.real), float(number.imag)], "complex"),
    UUID: lambda name: (str(name), "uuid"),
}


def split(value: Any) -> Split | None:
    for kind, splitter in SPLITTERS.items():
        if isinstance(value, kind):
            return splitter(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value), None
    return (value.tolist(), None) if isinstance(value, array.array) else None


def _spelt(parse: Callable[[str], Any]) -> Callable[..., Any]:
    """Takes only a value's one proper spelling, so that a rule on its text cannot be dodged."""

    def make(joiner: Joiner, text: Any, about: object) -> Any:
        made = parse(text) if type(text) is str else None
        return made if made is not None and SPLITTERS[type(made)](made)[0] == text else text

    return make


def _make_decimal(joiner: Joiner, text: Any, about: object) -> Any:
    """Text that a policy has judged as a number must not stay text, whichever type it came with."""
    if "/" in text:
        return _make_fraction(joiner, text, about)
    return Decimal(text) if _DECIMAL.fullmatch(text) else text


def _make_fraction(joiner: Joiner, text: Any, about: object) -> Any:
    if not _FRACTION.fullmatch(text):
        return text if "/" in text else _make_decimal(joiner, text, about)
    joiner.spend(len(text) ** 2 / 50_000)
    return Fraction(text)


def _make_datetime(joiner: Joiner, text: Any, about: dict[str, Any]) -> Any:
    if not (match := _MOMENT.fullmatch(text)):
        return text
    digits = (match[2] or "").ljust(9, "0")
    moment = datetime.fromisoformat(f"{match[1]}.{digits[:6]}{match[3].replace('Z', '+00:00')}")
    if about and (zone := find_zone(joiner, about.get("zone"))):
        # If the two sides' rules for the zone differ, the offset is kept.
        readings = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
        moment = next((each for each in readings if each.utcoffset() == moment.utcoffset()), moment)
    if not (nanoseconds := int(digits[6:])):
        return moment
    joiner.spend(20)
    pandas = joiner.library("pandas")
    return pandas.Timestamp(moment).as_unit("ns") + pandas.Timedelta(nanoseconds)


def _make_timedelta(joiner: Joiner, seconds: Any, about: dict[str, Any]) -> Any:
    if type(seconds) not in (int, float):
        return seconds
    nanoseconds = about.get("nanoseconds")
    if nanoseconds is None:
        made = timedelta(seconds=seconds)
        return made if made.total_seconds() == seconds else seconds
    if type(nanoseconds) is not int or nanoseconds / 10**9 != seconds:
        return seconds
    if nanoseconds % 1000 == 0:
        return nanoseconds // 1000 * _MICROSECOND
    joiner.spend(10)
    return joiner.library("pandas").Timedelta(nanoseconds)


def _make_complex(joiner: Joiner, parts: Any, about: object) -> Any:
    is_pair = type(parts) is list and [*map(type, parts)] == [float, float]
    return complex(*parts) if is_pair else parts


MAKERS: dict[str, Callable[[Joiner, Any, Any], Any]] = {
    "complex": _make_complex,
    "date": _spelt(date.fromisoformat),
    "datetime": _make_datetime,
    "decimal": _make_decimal,
    "fraction": _make_fraction,
    "time": _spelt(time.fromisoformat),
    "timedelta": _make_timedelta,
    "uuid": _spelt(UUID),
}
