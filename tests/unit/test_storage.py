"""A job's storage cap, and large values under `passoff.testing`."""

import pytest

from passoff import function
from passoff.runtime import storage
from passoff.testing import run


def letters(count: int) -> str:
    return "x" * count


@function
def child(form): ...


@function
def stepper(form, ctx):
    texts = [ctx.step(f"Step {n}", letters, form["size"]) for n in range(form["count"])]
    ctx.submit("Passing on", child, {"text": texts[0]})
    return texts


@function
def mapper(form, ctx):
    return ctx.map("Mapping", letters, [form["size"]] * form["count"])


@pytest.mark.parametrize(("handler", "crash_after"), [(stepper, "Step 1"), (mapper, "Mapping")])
def test_large_values_come_back_after_a_crash(handler, crash_after):
    outcome = run(handler, {"size": 20_000, "count": 3}, crash_after=crash_after)
    assert outcome.result == ["x" * 20_000] * 3
    assert outcome.submitted == [("child", {"text": "x" * 20_000})] * (handler is stepper)


@pytest.mark.parametrize("handler", [stepper, mapper])
@pytest.mark.parametrize(
    ("cap", "size", "words"), [("MAX_STORED", 20_000, "steps and maps"), ("MAX_INLINE", 1000, "in Redis")]
)
def test_a_job_fails_past_either_cap_and_not_before(monkeypatch, handler, cap, size, words):
    monkeypatch.setattr(storage, cap, 10 * size)
    assert run(handler, {"size": size, "count": 8}).status == "finished"
    assert f"{words} past {10 * size:,} bytes" in str(run(handler, {"size": size, "count": 12}).exception)
