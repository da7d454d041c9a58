import pytest

from llmguard import display


@pytest.mark.parametrize(
    ("amount", "shown"),
    [
        (None, "–"),
        (0, "$0.00"),
        (0.000123, "$0.000123"),
        (0.05, "$0.05"),
        (0.0999999, "$0.10"),
        (1234.5, "$1,234.50"),
    ],
)
def test_dollars_keep_the_digits_of_a_cheap_call(amount, shown):
    assert display.dollars(amount) == shown


def test_a_share_under_one_is_never_shown_as_all():
    assert [display.percent(0.9999), display.percent(0.9999, 1), display.percent(1)] == [
        "99%",
        "99.9%",
        "100%",
    ]


def test_times_are_in_utc():
    assert display.when(86_461) == "1970-01-02 00:01 UTC"
    assert display.when(86_461, precise=True) == "1970-01-02 00:01:01 UTC"
