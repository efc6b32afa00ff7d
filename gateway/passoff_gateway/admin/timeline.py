"""A job's attempts and their steps on one time axis, pieced together from its step records and its log."""

from dataclasses import dataclass, field
from datetime import datetime

from passoff.model.checkup import ENDS
from passoff.store.details import Detail, LogLine, Step


@dataclass
class Attempt:
    number: int
    began: float
    ended: float
    outcome: str = ""
    steps: list[Step] = field(default_factory=list)


@dataclass(frozen=True)
class Timeline:
    attempts: list[Attempt]
    closing: list[Step]
    """The steps that ran after an end."""
    began: float
    length: float

    def bar(self, span: Attempt | Step) -> dict[str, str]:
        """An SVG rectangle's place. Even the briefest span stays in sight."""
        width = min(max(100 * (span.ended - span.began) / self.length, 1), 100)
        left = min(max(100 * (span.began - self.began) / self.length, 0), 100 - width)
        return {"x": f"{left:.2f}%", "width": f"{width:.2f}%"}


def timeline(detail: Detail, log: list[LogLine], now: float) -> Timeline:
    job = detail.checkup
    attempts = {
        line["attempt"]: Attempt(line["attempt"], line["began"], line["at"], line["text"])
        for line in log
        if "began" in line
    }
    if detail.attempt_began is not None and job["attempt"] not in attempts:
        is_running = job["status"] == "started"
        ended = now if is_running else datetime.fromisoformat(job["updated_at"]).timestamp()
        outcome = f"{job['status'].capitalize()}." if job["status"] in ENDS else ""
        if is_running:
            outcome = f"Running: {job['message']}" if job["message"] else "Running."
        attempts[job["attempt"]] = Attempt(job["attempt"], detail.attempt_began, ended, outcome)
    for step in (step for step in detail.steps if not step.is_closing):
        # An attempt can end with no line in the log, or its line can be gone. Its steps then give its extent.
        attempt = attempts.setdefault(step.attempt, Attempt(step.attempt, step.began, step.began))
        attempt.steps.append(step)
        # One that waited in place is timed from its last wake.
        attempt.began = min(attempt.began, step.began)
        if not attempt.outcome and step.kind != "sleep":
            attempt.ended = max(attempt.ended, step.ended)
    spans: list[Attempt | Step] = [*attempts.values(), *detail.steps]
    began = min((span.began for span in spans), default=now)
    length = max((span.ended - began for span in spans), default=0)
    closing = [step for step in detail.steps if step.is_closing]
    return Timeline([attempts[number] for number in sorted(attempts)], closing, began, max(length, 0.001))
