"""One trace from the caller's `traceparent`, through the post, to each attempt and each step that really ran."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from passoff import hooks
from passoff.errors import Interrupt
from passoff.integrations.tracing import has_endpoint
from passoff.running import running_attempt

_W3C = TraceContextTextMapPropagator()
_setting_up = threading.Lock()


def install() -> None:
    hooks.around_attempt(_around_attempt)
    hooks.around_step(_around_step)
    hooks.exit_hooks.append(lambda: getattr(trace.get_tracer_provider(), "force_flush", int)(2000))


@contextmanager
def posting(function: str, headers: Mapping[str, str]) -> Iterator[str | None]:
    """The gateway's span. It gives the `traceparent` for the job."""
    # In an app that is instrumented, the request has a span already.
    parent = None if trace.get_current_span().get_span_context().is_valid else _W3C.extract(headers)
    with _span(f"post {function}", parent, SpanKind.PRODUCER, {"passoff.function": function}):
        _W3C.inject(carrier := dict[str, str]())
        yield carrier.get("traceparent")


def _around_attempt(run: hooks.Run) -> Iterator[None]:
    attempt = running_attempt.get()
    parent = _W3C.extract({"traceparent": attempt.job.config.get("trace", "")})
    with _span(f"run {run.function}", parent, SpanKind.CONSUMER, _attributes(run)):
        try:
            yield
        except Interrupt:
            if attempt.journal.ended == "failed":
                trace.get_current_span().set_status(StatusCode.ERROR, "The job failed, as at its timeout.")
            raise


def _around_step(run: hooks.Run) -> Iterator[None]:
    attempt, parent = running_attempt.get(), None
    # An undo or an `on_end` runs after its attempt's span has ended.
    if attempt and not trace.get_current_span().get_span_context().is_valid:
        parent = _W3C.extract({"traceparent": attempt.job.config.get("trace", "")})
    with _span(_hide(run.step or ""), parent, SpanKind.INTERNAL, _attributes(run)):
        yield


def _attributes(run: hooks.Run) -> dict[str, Any]:
    return {"passoff.function": run.function, "passoff.job_id": run.job_id, "passoff.attempt": run.attempt}


def _hide(text: str) -> str:
    return str(attempt.journal.secrets.hide(text)) if (attempt := running_attempt.get()) else text


@contextmanager
def _span(name: str, parent: Any, kind: SpanKind, attributes: dict[str, Any]) -> Iterator[None]:
    """The SDK's own record of an exception would quote any secret that is in its text."""
    options: Any = {"record_exception": False, "set_status_on_exception": False}
    with _tracer().start_as_current_span(name, parent, kind, attributes, **options) as span:
        try:
            yield
        except Exception as error:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(StatusCode.ERROR, _hide(str(error))[:1000])
            raise


def _tracer() -> trace.Tracer:
    """Set up on first use, as the exporter's thread would keep a worker from being forked."""
    with _setting_up:
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider) and has_endpoint():
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            provider = TracerProvider()
            provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
            trace.set_tracer_provider(provider)
    return trace.get_tracer("passoff")
