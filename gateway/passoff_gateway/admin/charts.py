"""An hour, a day or a week as bars. Heights are percentages, so a chart fits any screen."""

from dataclasses import dataclass
from math import floor, log10
from typing import NamedTuple

from passoff.store.statistics import HOUR, MINUTE, Period
from passoff_gateway.admin.formatting import counted, duration, moment, number


class Span(NamedTuple):
    name: str
    seconds: int
    """Of one bar."""
    bars: int
    bar: str
    each: str
    start: str


SPANS = {
    "hour": Span("hour", MINUTE, 60, "minute", "a minute", "An hour ago"),
    "day": Span("day", HOUR, 24, "hour", "an hour", "A day ago"),
    "week": Span("week", HOUR, 168, "hour", "an hour", "A week ago"),
}


@dataclass(frozen=True)
class Column:
    caption: str
    parts: dict[str, float]
    """Each series' height, from the bottom up."""


@dataclass(frozen=True)
class Chart:
    title: str
    span: Span
    summary: str
    top: str
    series: list[str]
    columns: list[Column]


def throughput(periods: list[Period], span: Span) -> Chart:
    peak = max(period.finished + period.failed for period in periods)
    top = _round_up(max(peak, 1))
    columns = [
        Column(
            f"{_time(period)}: {period.finished:,} finished, {period.failed:,} failed",
            {"finished": 100 * period.finished / top, "failed": 100 * period.failed / top},
        )
        for period in periods
    ]
    finished, failed = sum(period.finished for period in periods), sum(period.failed for period in periods)
    summary = f"{finished:,} finished and {failed:,} failed in the last {span.name}."
    return Chart("Throughput", span, summary, f"{number(top)} {span.each}", ["finished", "failed"], columns)


def waiting(periods: list[Period], span: Span) -> Chart:
    waits = [period.mean_wait or 0 for period in periods]
    top = _round_up(max(*waits, 0.01))
    columns = [
        Column(f"{_time(period)}: {duration(wait)} for {counted(period.started, 'job')}", {"mean": 100 * wait / top})
        for period, wait in zip(periods, waits, strict=True)
    ]
    summary = f"No job started in the last {span.name}."
    if started := sum(period.started for period in periods):
        mean = sum(wait * period.started for period, wait in zip(periods, waits, strict=True)) / started
        summary = f"{duration(mean)} in line on average, and {duration(max(waits))} in the worst {span.bar}."
    return Chart("Waiting time", span, summary, duration(top), ["mean"], columns)


def _time(period: Period) -> str:
    return f"{moment(period.began)[:16]} UTC"


def _round_up(value: float) -> float:
    power = 10.0 ** floor(log10(value))
    return next(step * power for step in (1, 2, 3, 5, 10) if step * power >= value)
