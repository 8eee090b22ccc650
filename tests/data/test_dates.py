from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa
import pytest

from distgnn.data.tables.dates import read_dates
from distgnn.data.tables.rows import Rows
from distgnn.errors import DataError

MOMENTS = [datetime(2024, 3, 4, 15, 30, tzinfo=UTC), datetime(1999, 12, 25, 9, 5, tzinfo=UTC)]
DAYS = [moment.replace(hour=0, minute=0).timestamp() for moment in MOMENTS]


def read(cells, day_first=None):
    rows = Rows.of(pa.table({"d": cells}), "t.csv, line", np.arange(len(cells)) + 2)
    return read_dates(rows, "d", day_first)


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y"),
        *("%m/%d/%y", "%d-%m-%Y", "%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f%z", "%m/%d/%Y %I:%M %p", "%d/%m/%Y, %H:%M"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S %z %Y", "%Y%m%dT%H%M%S", "%Y-%b-%d"),
        *("%Y-%m-%d %H:%M CET", "%Y-%m-%dT%H:%M+00:00[Europe/London]"),
    ],
)
def test_every_spelling_gives_the_same_seconds(spelling):
    expected = [moment.timestamp() for moment in MOMENTS] if "%M" in spelling else DAYS
    found = read([*(moment.strftime(spelling) for moment in MOMENTS), "", "NaT"])
    np.testing.assert_equal(found, [*expected, np.nan, np.nan])


def test_typed_columns_zones_and_mixed_spellings():
    np.testing.assert_equal(read([date(2024, 3, 4), None]), [DAYS[0], np.nan])
    assert read(["03/2024"]).tolist() == read(["2024-03-01"]).tolist()
    assert read(MOMENTS).tolist() == [moment.timestamp() for moment in MOMENTS]
    assert read(["2024-03-04T02:00+02:00", "Dec 25th, 1999"]).tolist() == DAYS
    assert read(["2024-03-04", "25/12/1999", "04/03/2024"]).tolist() == [*DAYS, DAYS[0]]


@pytest.mark.parametrize("cells", [["2024", "7"], ["May", "June"], ["1.2.3"], ["20-45-77"], [1.5]])
def test_other_columns_are_not_dates(cells):
    assert read(cells) is None


def test_an_open_order_and_a_bad_cell_are_named():
    with pytest.raises(DataError, match=r"line 3, column 'd': '04/03/2024'.*data\.day_first"):
        read(["01/01/2024", "04/03/2024"])
    assert read(["04/03/2024"], True) == read(["03/04/2024"], False) == DAYS[0]
    for bad in ("soon", "31/02/2024", "12/25/2024"):
        with pytest.raises(DataError, match=f"line 4, column 'd': '{bad}' is not a date"):
            read(["13/01/2024", "14/01/2024", bad])
