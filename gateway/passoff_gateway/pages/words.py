"""What the pages and the scripts say of a job. The scripts have no words of their own."""

from babel.numbers import format_percent

from passoff.model.checkup import ENDS, Checkup
from passoff.model.messages import _, ngettext
from passoff_gateway.language import Language

OFFLINE = _("The connection is lost. Trying again…")
TOO_MUCH = _("That was too much to send")

_HEADINGS = {
    "queued": _("Waiting to start"),
    "scheduled": _("Waiting"),
    "started": _("Working on it"),
    "finished": _("All done"),
    "failed": _("This did not finish"),
    "canceled": _("Canceled"),
    "skipped": _("Skipped"),
}
_UNDO = {
    "running": _("What had been done is being undone."),
    "done": _("What had been done has been undone."),
    "failed": _("Some of what had been done could not be undone. It has been flagged for the site’s staff."),  # noqa: RUF001
}
# What /passoff.js may have to say while it has no checkup.
_OF_THE_SCRIPT = {
    "sending": _("Sending"),
    "uploading": _("Uploading"),
    "refused": _("Not sent"),
    "scheduled": _HEADINGS["scheduled"],
    "canceled": _HEADINGS["canceled"],
    "cancel": _("Cancel"),
    "progress": _("Progress"),
    "offline": OFFLINE,
    "unreachable": _("The service could not be reached. Check your connection and try again."),
    "tooMuch": TOO_MUCH,
}


def script_words(language: Language) -> dict[str, str]:
    said = {name: language.say(text) for name, text in _OF_THE_SCRIPT.items()}
    return said | {"lang": language.tag, "dir": language.direction}


def words_of(job: Checkup, language: Language) -> dict[str, str]:
    """By the part of the meter that shows each. The checkup is in the language already."""
    status, done, total, percent = job["status"], job["current_step"], job["total_steps"], job["percent"]
    if job["position"]:
        outlook: str = _("Number {position:,} in line", position=job["position"])
    else:
        outlook = "" if status in ENDS or job["eta_seconds"] is None else _time_left(job["eta_seconds"])
    heading = _("Waiting to continue") if status == "queued" and (done or job["message"]) else _HEADINGS[status]
    return {
        "heading": language.say(_("Your answer is needed") if "question" in job else heading),
        "message": language.say(_("Finished")) if status == "finished" else job["waiting"] or job["message"] or "",
        "percent": "" if percent is None else format_percent(percent / 100, locale=language.locale),
        "steps": language.say(_("{done:,} of {total:,} done", done=done, total=total)) if total else "",
        "outlook": language.say(outlook),
        "undo": language.say(_UNDO.get(job.get("undo", ""), "")),
    }


def _time_left(seconds: int) -> str:
    if seconds < 5:
        return _("A few seconds left")
    if seconds < 90:
        return ngettext("About {count} second left", "About {count} seconds left", seconds)
    if seconds < 90 * 60:
        return ngettext("About {count} minute left", "About {count} minutes left", (seconds + 30) // 60)
    return ngettext("About {count} hour left", "About {count} hours left", (seconds + 1800) // 3600)
