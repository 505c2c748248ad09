"""Dates and times as people and collectors write them, as seconds since 1970 in UTC."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.errors import InputError

DAY = 86_400
_UNIX_DAY = datetime(1970, 1, 1).toordinal()
_PLAUSIBLE = (0, 7_258_118_400)  # up to 2200; zero is what programs write for no time
_AROUND_THE_CLOCK = (
    r"(?i)^(?P<before>.*?)(?:(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?\s*"
    r"(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
    r"(?P<after>.*))?$"
)
_CLEAR_DATES = ("%Y %m %d", "%Y%m%d", "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y", "%d %b %y")
_NOISE = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bat\b|(?<=\d)(st|nd|rd|th|t)\b|\W")


def seconds(column: pa.ChunkedArray, day_first: bool | None, place: Callable[[int], str]) -> np.ndarray:
    """NaN where a time is missing or unreadable. A time with no zone is taken as UTC."""
    values = _machine_times(column)
    if values is None:
        coded = pc.dictionary_encode(column.cast(pa.large_string()).fill_null("")).combine_chunks()
        codes = coded.indices.to_numpy()
        values = _written_times(coded.dictionary, day_first, lambda k: place(int((codes == k).argmax())))[codes]
    return np.where((values > _PLAUSIBLE[0]) & (values < _PLAUSIBLE[1]), values, np.nan)


def _floats(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _machine_times(column: pa.ChunkedArray) -> np.ndarray | None:
    """The forms that Arrow reads in one call, if the whole column has one of them."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _from_epoch(_floats(column))
    readers = [
        lambda part: part.cast(pa.timestamp("us", "UTC"), safe=not pa.types.is_timestamp(part.type)),
        lambda part: part.cast(pa.timestamp("us")),
        lambda part: pc.strptime(part, "%a %b %d %H:%M:%S %z %Y", "us"),
    ]
    for reader in readers:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            reader(column.slice(0, 10))
            return np.floor(_floats(reader(column).cast(pa.int64())) / 1e6)
    with suppress(pa.ArrowInvalid):
        column.slice(0, 10).cast(pa.float64())
        return _from_epoch(_floats(column))
    return None


def _from_epoch(numbers: np.ndarray) -> np.ndarray:
    """Seconds, or by their size milli-, micro- or nanoseconds. Eight digits are a date such as 20201103."""
    values = np.where((numbers >= 1e8) & (numbers < 1e20), numbers, np.nan)
    values = np.floor(values / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], values).clip(max=3))
    if (compact := (numbers > 1970_0000) & (numbers < 2200_0000)).any():
        dates, where = np.unique(numbers[compact], return_inverse=True)
        values[compact] = np.array([_day(f"{date:.0f}", ("%Y%m%d",)) for date in dates])[where] * DAY
    return values


def _written_times(texts: pa.Array, day_first: bool | None, place: Callable[[int], str]) -> np.ndarray:
    """Splits off the clock, so that only the few distinct dates are read one by one."""
    texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, "[\u00a0\u202f]", " "))
    numeric = pc.and_(pc.match_substring_regex(texts, r"^\d+(\.\d+)?$"), pc.less(pc.binary_length(texts), 30))
    parts = pc.extract_regex(pc.if_else(numeric, "", texts), _AROUND_THE_CLOCK)

    def number(name: str) -> np.ndarray:
        return _floats(pc.utf8_lpad(pc.struct_field(parts, name), 1, "0"))

    def marked(name: str, marks: str) -> np.ndarray:
        return pc.is_in(pc.struct_field(parts, name), pa.array(list(marks))).to_numpy(zero_copy_only=False)

    hour, minute, second = number("hour"), number("minute"), number("second")
    sound = (hour < 24) & (minute < 60) & (second <= 60)
    hour = np.where(marked("half", "aApP") & (hour <= 12), hour % 12 + 12 * marked("half", "pP"), hour)
    zone = np.where(marked("sign", "-"), -60, 60) * (60 * number("zone_hour") + number("zone_minute"))
    sides = (pc.struct_field(parts, name).cast(pa.string()).fill_null("") for name in ("before", "after"))
    dates = pc.binary_join_element_wise(*sides, " ").dictionary_encode()
    codes = dates.indices.to_numpy()

    def ambiguous(date: int) -> InputError:
        row = int((codes == date).argmax())
        return InputError(
            f"{place(row)}: {texts[row].as_py()!r} could have the day or the month first. "
            "Set day_first = true or false in [posts]."
        )

    days = _days(dates.dictionary.to_pylist(), day_first, ambiguous)[codes]
    values = np.where(sound, days * DAY + hour * 3600 + minute * 60 + second - zone, np.nan)
    values[numeric.to_numpy(zero_copy_only=False)] = _from_epoch(_floats(texts.filter(numeric)))
    return values


def _days(dates: list[str], day_first: bool | None, ambiguous: Callable[[int], InputError]) -> np.ndarray:
    """Of day-first and month-first, the order that reads more of the dates. Dots mean day first."""
    cleaned = [" ".join(_NOISE.sub(" ", date.lower()).split()).replace("sept ", "sep ") for date in dates]
    days, months = (
        np.array([_day(date, (*_CLEAR_DATES, f"{order} %Y", f"{order} %y")) for date in cleaned])
        for order in ("%d %m", "%m %d")
    )
    if day_first is None:
        only_days, only_months = (np.isnan(a) & ~np.isnan(b) for a, b in ((months, days), (days, months)))
        differ = np.abs(days - months) > 0
        if only_days.any() and only_months.any():
            raise ambiguous(int(max(only_days.argmax(), only_months.argmax())))
        decided = only_days.any() or only_months.any() or all("." in dates[k] for k in np.flatnonzero(differ))
        if not decided:
            raise ambiguous(int(differ.argmax()))
        day_first = not only_months.any()
    return days if day_first else months


def _day(date: str, forms: tuple[str, ...]) -> float:
    for form in forms:
        with suppress(ValueError):
            return datetime.strptime(date, form).toordinal() - _UNIX_DAY
    return np.nan
