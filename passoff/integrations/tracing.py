"""Whether to trace. It imports nothing, so that OpenTelemetry costs nothing where it is not used."""

import os
import sys
from importlib.util import find_spec

_EXPORTER = ("opentelemetry", "exporter", "otlp", "proto", "http")


def has_endpoint() -> bool:
    return any(os.environ.get(f"OTEL_EXPORTER_OTLP_{kind}ENDPOINT") for kind in ("", "TRACES_"))


def is_wanted() -> bool:
    """The app has set the SDK up itself, or has said where spans go."""
    if "opentelemetry.sdk.trace" in sys.modules:
        return True
    return has_endpoint() and all(find_spec(".".join(_EXPORTER[:n])) for n in range(1, len(_EXPORTER) + 1))


def headers() -> dict[str, str]:
    """For a request that the caller's span makes."""
    found: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.propagate import inject

        inject(found)
    return found
