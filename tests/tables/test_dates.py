from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ucpof import InputError
from ucpof.tables import Row, Table
from ucpof.tables.dates import day_part, find_date_column, read_days


def days(*cells, order=None):
    parts = list(map(day_part, cells))
    found = read_days({part: f"line {at}" for at, part in reversed(list(enumerate(parts, 1)))}, order)
    return [found[part] for part in parts]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-14", "2026-03-14T23:59:01.123+05:30", "2026-03-14 09:05:00 UTC", "2026-03-14T09:05Z"),
        *("14/03/2026", "3/14/2026 9:05 PM", "14.03.2026 09:05 Uhr", "2026/3/14", "2026年3月14日", "3/14/26"),
        *("14 March 2026", "March 14th, 2026 at 9:05 a.m.", "Sat, 14 Mar 2026 09:05:00 -0800 (PST)"),
        *(
            "14/Mar/26 9:05 AM",
            "14-MAR-2026",
            "Sat Mar 14 09:05:00 UTC 2026",
            "Sat Mar 14 09:05:00 +0000 2026",
        ),
        *(20260314, 46095, 46095.75, 1773479100, "1773479100123", 1773479100.5),
        *(date(2026, 3, 14), datetime(2026, 3, 14, 9, 5, tzinfo=UTC)),
    ],
)
def test_a_date_is_read_as_people_and_programs_write_it(cell):
    assert days(cell) == [date(2026, 3, 14)]


@given(
    st.dates(date(2015, 1, 1), date(2035, 1, 1)),
    st.lists(st.integers(0, 40), min_size=1, max_size=8),
    st.sampled_from([("%d/%m/%Y", "dmy"), ("%m/%d/%Y", "mdy"), ("%d.%m.%y", "dmy"), ("%m-%d-%y", "mdy")]),
)
def test_a_column_is_read_rightly_or_asked_about(start, offsets, form):
    real = [start + timedelta(each) for each in offsets]
    cells = [each.strftime(form[0]) for each in real]
    assert days(*cells, order=form[1]) == real
    try:
        found = days(*cells)
    except InputError as error:
        found = real if f"--date-order {form[1]}" in str(error) else None
    assert found == real


def test_one_row_settles_the_order_and_without_one_it_is_a_question():
    assert days("03/04/2026", "13/04/2026")[0] == date(2026, 4, 3)
    assert days("03/04/2026", "03/14/2026")[0] == date(2026, 3, 4)
    assert days("03/04/26", "13/04/26")[0] == date(2026, 4, 3)
    with pytest.raises(
        InputError, match=r"line 2: is '03/04/2026' 03 April 2026 .*dmy.* or 04 March 2026 .*mdy"
    ):
        days("03/03/2026", "03/04/2026")


@pytest.mark.parametrize(
    "cell", ["04/13/2026", "31/02/2026", "March 2026", "14 March", "Monday", "soon", "7"]
)
def test_what_is_no_date_or_has_another_order_is_refused_with_its_place(cell):
    with pytest.raises(InputError, match=r"line 3: .* is not a date"):
        days("13/04/2026", "14/04/2026", cell)


def test_the_column_is_found_by_its_cells_and_two_are_a_question():
    def column(**cells):
        return find_date_column(Table("t.csv", [Row({"id": 45001, "text": "May I pay", **cells}, "")]), None)

    assert column() is None
    assert column(eingang="14.03.2026") == "eingang"
    assert column(timestamp=1773479100, phone=2025550143) == "timestamp"
    assert column(closed="2026-03-15", created_at="2026-03-14", response_time=45001) == "created_at"
    with pytest.raises(InputError, match="'closed', 'due'"):
        column(closed="2026-03-15", due="2026-03-14")
