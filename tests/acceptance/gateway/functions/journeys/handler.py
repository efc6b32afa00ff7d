import hashlib

from pydantic import BaseModel

from passoff import Fail, Upload, function
from tests.support.ledger import gate


class Row(BaseModel):
    scan: Upload


class Files(BaseModel):
    main: Upload | None = None
    more: list[Upload] = []
    rows: list[Row] = []
    lines: list[str] = []
    count: int = 0


class Needed(BaseModel):
    main: Upload


def facts(upload):
    with upload.open() as file:
        return [upload.filename, upload.content_type, upload.size, hashlib.file_digest(file, "md5").hexdigest()]


@function(public=True)
def files(form: Files):
    uploads = [*filter(None, [form.main]), *form.more, *(row.scan for row in form.rows)]
    return {"files": [facts(upload) for upload in uploads], "lines": form.lines}


@function(public=True, keep=2, max_body=2000)
def copy(form: Needed, ctx):
    ctx.save(form.main.filename, "replaced")
    with form.main.open() as file:
        return ctx.save(form.main.filename, file)


@function(public=True, steps=2)
def gated(form: dict, ctx):
    ctx.step("First", gate, form.get("gate"))
    ctx.step("Second", gate, form.get("second_gate"))
    if "fail" in form:
        raise Fail("No")
    return form


@function(public=True, dedupe=2)
def deduped(form: dict):
    return form


@function(public=True, redirect="https://shop.example/thanks?job={id}")
def redirecting(form: dict):
    gate(form["gate"])
