"""The last hour as bars, one for each minute. Heights are percentages, so a chart fits any screen."""

from dataclasses import dataclass
from math import floor, log10

from passoff.store.statistics import Minute
from passoff_gateway.admin.formatting import clock, counted, duration, number


@dataclass(frozen=True)
class Column:
    caption: str
    parts: dict[str, float]
    """Each series' height, from the bottom up."""


@dataclass(frozen=True)
class Chart:
    title: str
    summary: str
    top: str
    series: list[str]
    columns: list[Column]


def throughput(minutes: list[Minute]) -> Chart:
    peak = max(minute.finished + minute.failed for minute in minutes)
    top = _round_up(max(peak, 1))
    columns = [
        Column(
            f"{_time(minute)}: {minute.finished:,} finished, {minute.failed:,} failed",
            {"finished": 100 * minute.finished / top, "failed": 100 * minute.failed / top},
        )
        for minute in minutes
    ]
    finished, failed = sum(minute.finished for minute in minutes), sum(minute.failed for minute in minutes)
    summary = f"{finished:,} finished and {failed:,} failed in the last hour, at most {peak:,} a minute."
    return Chart("Throughput", summary, f"{number(top)} a minute", ["finished", "failed"], columns)


def waiting(minutes: list[Minute]) -> Chart:
    waits = [minute.mean_wait or 0 for minute in minutes]
    top = _round_up(max(*waits, 0.01))
    columns = [
        Column(f"{_time(minute)}: {duration(wait)} for {counted(minute.started, 'job')}", {"mean": 100 * wait / top})
        for minute, wait in zip(minutes, waits, strict=True)
    ]
    summary = "No job started in the last hour."
    if started := sum(minute.started for minute in minutes):
        mean = sum(wait * minute.started for minute, wait in zip(minutes, waits, strict=True)) / started
        summary = f"{duration(mean)} in line on average, and {duration(max(waits))} in the worst minute."
    return Chart("Waiting time", summary, duration(top), ["mean"], columns)


def _time(minute: Minute) -> str:
    return f"{clock(minute.began)[:5]} UTC"


def _round_up(value: float) -> float:
    power = 10.0 ** floor(log10(value))
    return next(step * power for step in (1, 2, 3, 5, 10) if step * power >= value)
