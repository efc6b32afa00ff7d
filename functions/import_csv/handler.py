"""An import with a middle: it asks which column is which, and whether to go on without the bad rows."""

import re
from typing import Any, Literal, Self

from contacts import Contact, add_contacts, begin_import, delete_import
from pydantic import BaseModel, Field, create_model, model_validator
from sheets import EMAIL, NAME, Sheet, read_sheet, write_sheet

from passoff import Context, Fail, Upload, function, undoable

BATCH = 1000
MOST_SHOWN = 1000

_ADDRESS = re.compile(r"\w[\w.+'-]*@[\w-]+(\.[\w-]+)+")


class Contacts(BaseModel):
    file: Upload = Field(description="A name and an email address in each row.", json_schema_extra={"accept": ".csv"})


class Columns(BaseModel):
    name: str
    email: str

    @model_validator(mode="after")
    def are_different(self) -> Self:
        if self.name == self.email:
            raise ValueError("Choose two different columns.")
        return self


class GoOn(BaseModel):
    """Nothing has been imported yet."""


def choice_of(columns: list[str]) -> type[Columns]:
    one: Any = Literal[tuple(columns)]  # type: ignore[valid-type]
    return create_model("Columns", __base__=Columns, name=(one, ...), email=(one, Field(title="Email address")))


def cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def guess(sheet: Sheet) -> dict[str, str]:
    first, places = [cells for _, cells in sheet.rows[:100]], range(len(sheet.columns))

    def is_called(words: str, n: int) -> bool:
        return re.search(words, sheet.columns[n], re.IGNORECASE) is not None

    email = max(places, key=lambda n: (sum("@" in cell(cells, n) for cells in first), is_called(EMAIL, n), n))

    def likeness(n: int) -> tuple[bool, bool, int]:
        is_a_persons = is_called(NAME, n) and not is_called("company|firm|user|file", n)
        return n != email, is_a_persons, sum(cell(cells, n)[:1].isalpha() for cells in first)

    return {"name": sheet.columns[max(places, key=likeness)], "email": sheet.columns[email]}


def check(sheet: Sheet, chosen: Columns) -> tuple[list[Contact], list[tuple[int, str, list[str]]]]:
    """The good rows, and each bad one with its problem."""
    good, bad, seen = [], [], dict[str, int]()
    places = [sheet.columns.index(chosen.name), sheet.columns.index(chosen.email)]
    for row, cells in sheet.rows:
        name, email = (" ".join(cell(cells, place).split()) for place in places)
        if not name or not _ADDRESS.fullmatch(email):
            bad.append((row, "Not an email address" if name else "No name", cells))
        elif (first := seen.setdefault(email.lower(), row)) != row:
            bad.append((row, f"Same address as row {first}", cells))
        else:
            good.append((row, name, email))
    return good, bad


@function(public=True, title="Import contacts", retries=2, max_body=20 * 1024 * 1024)
def import_csv(form: Contacts, ctx: Context) -> dict[str, object]:
    """Upload a spreadsheet that you have saved as CSV. You can check it before anything is imported."""
    # An upload never changes, so reading it needs no step.
    sheet = read_sheet(form.file)
    if len(sheet.columns) < 2 or not sheet.rows:
        raise Fail("The file needs a column of names, a column of email addresses, and at least one row.")

    sample = [{name: cell(cells, n)[:100] for n, name in enumerate(sheet.columns[:20])} for _, cells in sheet.rows[:3]]
    show = {"Rows": len(sheet.rows), "The first rows": sample}
    chosen = ctx.ask("Which column is which?", choice_of(sheet.columns), show=show, defaults=guess(sheet))

    good, bad = check(sheet, chosen)
    if not good:
        raise Fail(f"No row has a name under {chosen.name!r} and an email address under {chosen.email!r}.")
    show = {"Good rows": len(good)}
    if bad:
        email = sheet.columns.index(chosen.email)
        table = [{"Row": n, "Problem": why, "Email": cell(cells, email)[:100]} for n, why, cells in bad[:MOST_SHOWN]]
        show |= {"Bad rows": len(bad), "Left out" if len(bad) <= MOST_SHOWN else "The first of them": table}
    ctx.ask("Import the good rows?" if bad else "Import all rows?", GoOn, show=show)

    starts = range(0, len(good), BATCH)
    ctx.progress(total=1 + len(starts))
    import_id = ctx.step("Starting the import", undoable(begin_import, delete_import))
    for start in starts:
        batch = good[start : start + BATCH]
        ctx.step(f"Importing {start + 1:,} to {start + len(batch):,}", add_contacts, import_id, batch)

    if not bad:
        return {"imported": len(good)}
    rows = [["Row", "Problem", *sheet.columns], *([str(row), why, *cells] for row, why, cells in bad)]
    rejected = ctx.save("rejected.csv", write_sheet(sheet.separator, rows))
    return {"imported": len(good), "rejected": len(bad), "rejected_rows": rejected}
