import csv
import io
import re
import sqlite3
import sys
from contextlib import closing

import pytest

from passoff.testing import File, load, run
from tests.support.stack import EXAMPLES

ROWS = [["Zoë Müller", "zoe@example.com", "Köln"], ["Ng, Ada", "ada@example.com", ""], ["=1+1", "none", "007"]]
ANSWERS = {"Which column is which?": {"name": "Full name", "email": "E-mail"}, "Import the good rows?": {}}


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Runs the example on a file's content, and gives the outcome and the table."""
    handler = load(EXAMPLES / "import_csv")
    monkeypatch.setattr(sys.modules[handler.add_contacts.__module__], "DATABASE", tmp_path / "db")

    def imported(content, answers=ANSWERS, **options):
        outcome = run(handler.import_csv, {"file": File("a.csv", content)}, answers=answers, **options)
        with closing(sqlite3.connect(tmp_path / "db")) as database:
            has_table = database.execute("SELECT 1 FROM sqlite_master").fetchone()
            return outcome, database.execute("SELECT name, email FROM contacts").fetchall() if has_table else []

    return imported


def saved(separator=",", above=(), end="\r\n", header=(["Full name", "E-mail", "City"],)):
    rows = [*above, *header, ROWS[0], ["", "", ""], [], *ROWS[1:], []]
    csv.writer(out := io.StringIO(), delimiter=separator, lineterminator=end).writerows(rows)
    return out.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        saved().encode(),
        saved(";").encode("cp1252"),
        saved("\t").encode("utf-16"),
        saved("|", end="\n").encode("utf-8-sig"),
        saved(end="\r").replace("Zoë ", "Zoë\u00a0").encode(),
        ("sep=;\r\n" + saved(";")).encode(),
        saved(";", above=[["Customers, March", "", ""], []]).encode(),
        saved(above=[["Customers"], ["Exported", "2027-01-02"]]).encode(),
    ],
    ids=["plain", "excel", "unicode text", "bars", "mac", "sep line", "title", "two lines above"],
)
def test_a_file_as_spreadsheets_save_it(imported, content):
    outcome, table = imported(content)
    assert outcome.questions[0]["defaults"] == ANSWERS["Which column is which?"]
    assert table == [("Zoë Müller", "zoe@example.com"), ("Ng, Ada", "ada@example.com")]
    rejected = outcome.files["rejected.csv"].decode("utf-8-sig").splitlines()[1]
    assert re.findall('"(.*?)"', rejected)[1:] == ["Not an email address", "'=1+1", "none", "'007"]


def test_a_file_with_no_header_loses_no_row(imported):
    answers = ANSWERS | {"Which column is which?": {"name": "Column 1", "email": "Column 2"}}
    outcome, table = imported(f"Bo,bo-at-home\nCy,mailto:cy@example.com\n{saved(header=())}".encode(), answers)
    assert (len(table), outcome.result["rejected"]) == (2, 3)


@pytest.mark.parametrize(("content", "cause"), [(b"PK\x03\x04", "Save As"), (b"\n", "no rows"), (b"a\nb", "needs")])
def test_what_cannot_be_imported_says_why(imported, content, cause):
    assert cause in imported(content)[0].error["message"]


def test_a_cancel_undoes_the_import(imported):
    rows = "".join(f"N {n},n{n}@example.com\n" for n in range(1500))
    outcome, table = imported(f"Full name,E-mail\nbad,\n{rows}".encode(), cancel_at="Importing 1,001 to 1,500")
    assert (outcome.status, outcome.undo, outcome.current_step, table) == ("canceled", "done", 2, [])
