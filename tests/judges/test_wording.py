from ragstage.reports.wording import dollars, percent


def test_what_was_paid_for_never_reads_as_free():
    assert list(map(dollars, (0, 1e-6, 0.0123, 1234.5))) == ["$0.00", "$0.0001", "$0.0123", "$1,234.50"]


def test_only_none_and_all_read_as_such():
    assert list(map(percent, (0, 0.0001, 0.5, 0.9999, 1))) == ["0%", "0.1%", "50%", "99.9%", "100%"]
