"""Metrics for Prometheus. They come from Redis and the history, so any one gateway gives the whole installation's."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response

from passoff.model.checkup import ENDS
from passoff.store.attention import Kind, Report, report
from passoff.store.errors import NoRoom
from passoff.store.overview import overview
from passoff.store.statistics import REFUSED, WAIT_BUCKETS, totals
from passoff_gateway.gateway import Gateway
from passoff_gateway.replies import PRIVATE


@dataclass
class _Snapshot:
    now: Report
    totals: dict[str, dict[str, int]]

    def collect(self) -> Iterator[Metric]:
        yield from self._counters()
        yield from self._room()
        functions, queues = self.now["functions"], self.now["queues"]
        jobs = GaugeMetricFamily("passoff_jobs", "Jobs that are kept, by status.", labels=["function", "status"])
        for function in functions:
            for status, count in sorted(function["jobs"].items()):
                if not (self.now["is_partial"] and status in ENDS):
                    jobs.add_metric([function["name"], status], count)
        yield jobs
        yield _gauge("workers", "Workers that serve it.", "function", {f["name"]: f["workers"] for f in functions})
        yield _gauge("queue_depth", "Jobs and forks in line.", "queue", {q["name"]: q["depth"] for q in queues})
        waits = {queue["name"]: queue["oldest_wait_seconds"] for queue in queues}
        yield _gauge("queue_oldest_wait_seconds", "How long the first in line has waited.", "queue", waits)
        yield _gauge("queue_paused", "1 if it is paused.", "queue", {q["name"]: q["paused"] for q in queues})
        images = self.now["images"]
        yield _gauge("containers", "The scaler's containers.", "folder", {i["folder"]: i["containers"] for i in images})
        problems: dict[str, float] = {image["folder"]: bool(image["problem"]) for image in images}
        yield _gauge("image_problem", "1 if its latest version does not work.", "folder", problems)

    def _room(self) -> Iterator[Metric]:
        now, reasons = self.now, get_args(NoRoom)
        refused = CounterMetricFamily("passoff_posts_refused", "Posts refused for room.", labels=["reason"])
        for reason in reasons:
            refused.add_metric([reason], self.totals.get(REFUSED, {}).get(reason, 0))
        yield refused
        yield _gauge("refusing", "1 while posts are refused.", "reason", {r: r in now["refusing"] for r in reasons})
        kinds = [concern["kind"] for concern in now["attention"]]
        yield _gauge("attention", "What the dashboard warns of.", "kind", {k: kinds.count(k) for k in get_args(Kind)})
        for name, meaning, value in (
            ("redis_memory_bytes", "What Redis uses.", now["redis_memory"]),
            ("redis_maxmemory_bytes", "Its limit, or 0.", now["redis_maxmemory"]),
            ("disk_free_bytes", "Where the files or a SQLite history are.", now["disk_free"]),
            ("history_behind", "Ended jobs that the history has yet to get.", now["uncopied"]),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"passoff_{name}", meaning, value)

    def _counters(self) -> Iterator[Metric]:
        posted = CounterMetricFamily("passoff_jobs_posted", "Jobs accepted.", labels=["function"])
        ended = CounterMetricFamily("passoff_jobs_ended", "Jobs ended, by end.", labels=["function", "status"])
        waits = HistogramMetricFamily("passoff_wait_seconds", "Time in line before a first start.", labels=["function"])
        for name in (function["name"] for function in self.now["functions"]):
            counts = self.totals.get(name, {})
            posted.add_metric([name], counts.get("posted", 0))
            for status in sorted(ENDS):
                ended.add_metric([name, status], counts.get(status, 0))
            bounds = [*(str(bound / 1000) for bound in WAIT_BUCKETS), "+Inf"]
            below = accumulate(counts.get(f"wait:{bound}", 0) for bound in (*WAIT_BUCKETS, "more"))
            waits.add_metric([name], list(zip(bounds, below, strict=True)), counts.get("waited", 0) / 1000)
        yield from (posted, ended, waits)


def _gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"passoff_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


async def metrics(gateway: Gateway, request: Request) -> Response:
    gateway.require_token(request)
    store = gateway.store
    snapshot = _Snapshot(await report(store, await overview(store)), await totals(store.connection))
    return Response(generate_latest(snapshot), headers={**PRIVATE, "content-type": CONTENT_TYPE_PLAIN_0_0_4})
