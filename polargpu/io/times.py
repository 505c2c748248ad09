"""Dates and times as people and collectors write them, as seconds since 1970 in UTC."""

import re
import time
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
_SHORT_DATE = re.compile(r"\d\d \d\d? \d\d?")
_FAR_WIDER = 3
_TEN_YEARS = 3653 * DAY  # from 1960 to 1970
_NOISE = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bat\b|(?<=\d)(st|nd|rd|th|t)\b|\W")


def seconds(
    column: pa.ChunkedArray, day_first: bool | None, place: Callable[[int], str], epoch: int | None = None
) -> np.ndarray:
    """NaN where a time is missing or unreadable. A time with no zone is taken as UTC.

    `epoch` is the year from which numbers count: 1970, or 1960 as in Stata and SAS.
    """
    if epoch == 1960 and (numbers := _as_numbers(column)) is not None:
        since = np.where(numbers < 1e5, numbers * DAY, np.floor(numbers / np.where(numbers < 1e11, 1, 1000)))
        return np.where((numbers > 0) & (since > _TEN_YEARS), since - _TEN_YEARS, np.nan)
    values = _machine_times(column)
    if values is None:
        coded = pc.dictionary_encode(column.cast(pa.large_string()).fill_null("")).combine_chunks()
        codes = coded.indices.to_numpy()
        values = _written_times(coded.dictionary, day_first, lambda k: place(int((codes == k).argmax())))[codes]
    if epoch is None:
        _refuse_future_counts(column, values, place)
    return np.where((values > _PLAUSIBLE[0]) & (values < _PLAUSIBLE[1]), values, np.nan)


def _refuse_future_counts(column: pa.ChunkedArray, values: np.ndarray, place: Callable[[int], str]) -> None:
    future = values > time.time() + 30 * DAY
    if not future.any() or (numbers := _as_numbers(column)) is None:
        return
    future &= (values == np.floor(numbers)) | (values == np.floor(numbers / 1000))
    if future.sum() > np.isfinite(values).sum() / 10:
        row = int(future.argmax())
        raise InputError(
            f"{place(row)}: {column[row].as_py()} lies in the future if it counts from 1970. Stata and SAS count from "
            "1960: set epoch = 1960 in [posts], or epoch = 1970 if these times are right."
        )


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
    numbers = _as_numbers(column)
    return None if numbers is None else _from_epoch(numbers)


def _as_numbers(column: pa.ChunkedArray) -> np.ndarray | None:
    if pa.types.is_temporal(column.type):
        return None
    with suppress(pa.ArrowInvalid):
        is_text = not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type))
        for part in (column.slice(0, 10), column):  # a few first, since text mostly fails at once
            numbers = _floats(pc.if_else(pc.equal(part, ""), None, part) if is_text else part)
        return numbers
    return None


def _from_epoch(numbers: np.ndarray) -> np.ndarray:
    """Seconds, or by their size milli-, micro- or nanoseconds; or a date and time without marks, as 202011031830."""
    values = np.where((numbers >= 1e8) & (numbers < 1e20), numbers, np.nan)
    values = np.floor(values / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], values).clip(max=3))
    for clock_digits in (0, 2, 4, 6):
        unit = 10**clock_digits
        if (compact := (numbers > 1970_0000 * unit) & (numbers < 2200_0000 * unit)).any():
            written, clock = np.divmod(numbers[compact].astype(np.int64) * 10 ** (6 - clock_digits), 10**6)
            dates, where = np.unique(written, return_inverse=True)
            days = np.array([_day(str(date), ("%Y%m%d",)) for date in dates])[where]
            hour, minute, second = clock // 10_000, clock // 100 % 100, clock % 100
            moments = np.where(
                (hour < 24) & (minute < 60) & (second < 61), days * DAY + hour * 3600 + minute * 60 + second, np.nan
            )
            # As seconds since 1970, few such numbers would be a time of the calendar too.
            if not clock_digits or np.isfinite(moments).mean() > 0.9:
                values[compact] = moments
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
            f"{place(row)}: {texts[row].as_py()!r} could be read in more than one order. "
            "Set day_first = true or false in [posts] or, if the year comes first, write it with four digits."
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
    if day_first is None and any(_SHORT_DATE.fullmatch(date) for date in cleaned):
        years = np.array([_day(date, (*_CLEAR_DATES, "%y %m %d")) for date in cleaned])
        readable = [order for order in (days, months) if np.isnan(order).sum() <= np.isnan(years).sum()]
        if np.isnan(years).sum() <= min(np.isnan(days).sum(), np.isnan(months).sum()):
            # The wrong order takes days for years, and so spreads the posts far wider.
            span, *others = (np.nanmax(order) - np.nanmin(order) for order in (years, *readable))
            if all(_FAR_WIDER * span < other for other in others):
                return years
            if not any(_FAR_WIDER * other < span for other in others) and (
                dashed := [k for k, date in enumerate(dates) if "-" in date]
            ):
                raise ambiguous(dashed[0])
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
