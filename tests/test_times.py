import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from polargpu import InputError
from polargpu.io.times import seconds

MOMENT = 1651169693  # 2022-04-28 18:14:53 UTC
SPELLINGS = [
    "2022-04-28T18:14:53Z",
    "2022-04-28 18:14:53",
    "2022-04-28T18:14:53.250+00:00",
    "2022-04-28T14:14:53-04",
    "2022-04-28 23:44:53 +0530",
    "2022-04-28 18:14:53 UTC",
    "Thu Apr 28 18:14:53 +0000 2022",
    "Thu, 28 Apr 2022 18:14:53 GMT",
    "April 28th, 2022 at 6:14:53\u202fPM",
    "2022/4/28 18:14:53",
    "4/28/22 6:14:53 pm",
    "1651169693",
    "1651169693.0",
    "1651169693250",
]


def read(values, day_first=None, epoch=None):
    return seconds(pa.chunked_array([values]), day_first, lambda row: f"row {row}", epoch).tolist()


@pytest.mark.parametrize("spelling", [*SPELLINGS, "28.04.2022 18:14:53", MOMENT, pd.Timestamp(MOMENT, unit="s")])
def test_one_spelling(spelling):
    assert read([spelling]) == [MOMENT]


def test_mixed_and_unreadable():
    unreadable = ["", None, "soon", "2022-02-30", "2022-04-28 25:00", "2022-04-28 10:00 EST", "0", "2022"]
    np.testing.assert_array_equal(read(SPELLINGS + unreadable), [MOMENT] * len(SPELLINGS) + [np.nan] * len(unreadable))


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y %H:%M:%S", "%Y%m%d", "%Y-%m-%d"]
)
def test_random_times_come_back(form):
    times = np.random.default_rng(0).integers(10**9, 2 * 10**9, 300)
    times -= times % (1 if "%S" in form else 86_400)
    assert read(pd.to_datetime(times, unit="s").strftime(form).tolist()) == times.tolist()


def test_day_or_month_first_is_never_guessed():
    for dates in (["01/02/2020", "03/04/2020"], ["13/01/2020", "01/13/2020"]):
        with pytest.raises(InputError, match=r"row \d.*day_first"):
            read(dates)
    assert read(["01/02/2020"], day_first=True) == read(["2020-02-01"]) == read(["1.2.2020"])
    assert read(["01/02/2020"], day_first=False) == read(["2020-01-02"])


@pytest.mark.parametrize("form", ["%y-%m-%d", "%d-%m-%y", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H"])
def test_one_quarter_stays_one_quarter(form):
    step = 60 if "%M" in form else 3600 if "%H" in form else 86_400
    times = 1577836800 + np.random.default_rng(0).integers(0, 91 * 86_400 // step, 300) * step
    written = pd.to_datetime(times, unit="s").strftime(form).tolist()
    assert read(written) == times.tolist()
    if "-" not in form:
        assert read(list(map(int, written))) == times.tolist()


def test_a_short_date_that_could_start_with_its_year_is_not_guessed():
    with pytest.raises(InputError, match="more than one order"):
        read(["20-01-21", "21-01-20"])


def test_statas_milliseconds_are_refused_until_the_epoch_is_set():
    since_1960 = [(MOMENT + 3653 * 86_400) * 1000]
    with pytest.raises(InputError, match="epoch = 1960"):
        read(since_1960)
    assert read(since_1960, epoch=1960) == [MOMENT]
    assert read([22763], epoch=1960) == read(["2022-04-28"])
