"""Finds the messages in the source. `make messages` writes them to the template, and brings each catalog in line."""

import re

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po, write_po

from passoff_gateway.language import SHIPPED
from tests.support.stack import ROOT

TEMPLATE = SHIPPED / "passoff.pot"


def from_lua(file, *_, **__):
    for number, line in enumerate(file.read().decode().splitlines(), 1):
        yield from ((number, "_", text, []) for text in re.findall(r"error_of\('([^']+)'", line))


def in_source():
    methods = [("**.py", "python"), ("**.lua", from_lua), ("**/templates/*.html", "jinja2.ext:babel_extract")]
    catalog = Catalog(project="Passoff", charset="utf-8", fuzzy=False)
    for package in ("passoff", "gateway"):
        found = extract_from_dir(
            ROOT / package, methods, {"**.html": {"silent": "false"}}, {"_": None, "ngettext": (1, 2)}
        )
        for path, _, message, *_ in found:
            catalog.add(message, locations=[(f"{package}/{path}", 0)])
    return catalog


def read(path):
    with path.open("rb") as file:
        return read_po(file, abort_invalid=True)


def write(path, catalog, **options):
    with path.open("wb") as file:
        write_po(file, catalog, width=0, include_lineno=False, ignore_obsolete=True, **options)


if __name__ == "__main__":
    write(TEMPLATE, template := in_source(), omit_header=True)
    for path in SHIPPED.glob("*.po"):
        catalog = read(path)
        catalog.update(template, no_fuzzy_matching=True, update_creation_date=False)
        write(path, catalog, no_location=True)
