"""Times as people and programs spell them."""

import pytest

from hotmem_pack.source import UnclearTime, iso_time

TEN = "2026-01-01T10:00:00Z"
SPELLINGS = {
    TEN: [
        *(TEN, 1767261600, 1767261600000, "1767261600000000", 1767261600 * 10**9, 1767261600.0),
        *("Thu, 01 Jan 2026 10:00:00 GMT", "2026-01-01 10:00:00 UTC", "2026/1/1 11:00 +0100"),
        "Thu Jan 01 2026 11:00:00 GMT+0100 (Central European Standard Time)",
        "2026-01-01 10:00:00 +0000 UTC",
    ],
    "2026-01-01T10:00:00.500000Z": [1767261600.5, 1767261600500],
    "2026-03-02": [
        *("2026-3-2", "2026/03/02", "2026.03.02", "02.03.2026", "2.3.26", "2. 3. 2026"),
        *("2 March 2026", "Mar 2, 2026", "[[Mar 2nd, 2026]]", "[[2026-03-02]]", "2026年3月2日"),
        *("<2026-03-02 Mon>", "02-Mar-2026"),
    ],
    "2026-03-14": [
        "14/03/2026",
        "3/14/2026",
        "14-03-2026",
        "3/14/26",
        "14/3/2569",
        "14-Mar-26",
        "14.03.2026 г.",
    ],
    "2026-03-03": ["03/03/2026"],
    "2026-03-14T22:05:00": [
        *("March 14, 2026 10:05 PM", "Saturday, March 14th 2026, 10:05:00 pm", "14.03.2026 22:05"),
        *(202603142205, "20260314220500", "3/14/2026 10:05 PM"),
        *("2026/3/14 下午 10:05", "2026-03-14 오후 10:05", "14.3.2026 22.05", "14/3/2026 10:05 μμ"),
    ],
}


@pytest.mark.parametrize(
    ("written", "meant"), [(one, meant) for meant, all in SPELLINGS.items() for one in all]
)
def test_a_usual_spelling_is_read(written, meant):
    assert iso_time(written) == meant


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("01/02/2026", "day or its month"),
        ("1/2/26 10:00", "day or its month"),
        ("25-12-31", "its year"),
        ("2026-01-01 10:00 CST", "zone CST"),
        *((value, "no time") for value in ("soon", "", "March 2026", "March 3", 2026, "10:00", 12)),
        *((value, "no time") for value in ("31/31/2026", "2026-02-30", True, [], "9" * 14)),
        *((value, "no time") for value in ("2026-13-01", "1 Mar 26", "1e400", "9" * 500)),
    ],
)
def test_what_is_unclear_is_not_guessed(written, cause):
    with pytest.raises(UnclearTime, match=cause):
        iso_time(written)


def test_the_order_of_day_and_month_can_be_given():
    assert iso_time("01/02/2026", day_first=True) == "2026-02-01"
    assert iso_time("01/02/2026", day_first=False) == "2026-01-02"
    with pytest.raises(UnclearTime):
        iso_time("13/02/2026", day_first=False)
