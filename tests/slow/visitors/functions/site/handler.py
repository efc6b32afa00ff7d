from pydantic import BaseModel

from passoff import Context, Upload, function


class Note(BaseModel):
    text: str = ""


class Picture(BaseModel):
    file: Upload


@function(public=True)
def note(form: Note) -> int:
    return len(form.text)


@function(public=True)
def wordy(form: dict, ctx: Context) -> str:
    """Stores far more than it is sent."""
    for n in range(10):
        ctx.step(f"Step {n}", lambda: "x" * 15_000)
    return "x" * 15_000


@function(public=True)
def waits(form: dict, ctx: Context) -> None:
    ctx.sleep("Waiting", 3600)


@function(public=True)
def picture(form: Picture) -> int:
    return form.file.size


@function(public=True)
def large(form: dict) -> str:
    return "x" * 8_000_000
