from datetime import UTC, datetime

import pytest

from passoff.model.cron import next_tick

SATURDAY = datetime(2027, 1, 2, 9, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("line", "due"),
    [
        ("@hourly", "01-02 10:00:00"),
        ("@daily", "01-03 00:00:00"),
        ("@Midnight", "01-03 00:00:00"),
        ("@weekly", "01-03 00:00:00"),
        ("@monthly", "02-01 00:00:00"),
        ("@yearly", "01-01 00:00:00"),
        ("0 0 12 * * ?", "01-02 12:00:00"),
        ("0 15 10 ? * MON-FRI", "01-04 10:15:00"),
        ("0 0 12 * * ? *", "01-02 12:00:00"),
        ("cron(0 12 * * ? *)", "01-02 12:00:00"),
        ("0 18 ? * mon *", "01-04 18:00:00"),
        ("*/10 * * * * *", "01-02 09:30:10"),
        (" 0\t9  * * 7\n", "01-03 09:00:00"),
        ("0 9 * * SAT-SUN", "01-03 09:00:00"),
        ("0 9 * * Wednesday,saturday", "01-06 09:00:00"),
        ("0 0 L * *", "01-31 00:00:00"),
        ("CRON_TZ=Europe/Oslo 0 12 * * *", "01-02 11:00:00"),
    ],
)
def test_what_common_crons_take(line, due):
    assert f"{datetime.fromtimestamp(next_tick(line, 'UTC', SATURDAY), UTC):%m-%d %H:%M:%S}" == due


@pytest.mark.parametrize(
    ("line", "cause"),
    [("0 0 12 ? * 2", "name the weekday"), ("0 0 12 * * ? 2030", "A year"), ("@reboot", "Write it"), ("", "Write it")],
)
def test_what_is_ambiguous_or_has_no_time_is_refused(line, cause):
    with pytest.raises(ValueError, match=cause):
        next_tick(line, "UTC", SATURDAY)
