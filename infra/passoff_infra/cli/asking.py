"""A form's values from the command line, and from the keyboard when a job asks."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from getpass import getpass
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from passoff.client import Client, File
from passoff.errors import ClientError
from passoff.model.checkup import Question
from passoff.model.schema import is_secret
from passoff.model.secret_names import has_secret_name
from passoff_infra.cli.showing import harmless
from passoff_infra.errors import CommandError

_MOST_LINES_SHOWN = 60


def read_fields(fields: Sequence[str], cleanup: ExitStack) -> tuple[dict[str, Any], dict[str, File | list[File]]]:
    texts: dict[str, list[str]] = {}
    files: dict[str, list[File]] = {}
    for field in fields:
        name, equals, value = field.partition("=")
        if not name or not equals:
            raise CommandError(f"Write each field as name=value or name=@file, not {field!r}.")
        if not value.startswith("@") or value.startswith("@@"):
            texts.setdefault(name, []).append(value.removeprefix("@"))
        elif value == "@-":
            files.setdefault(name, []).append(("stdin", sys.stdin.buffer.read()))
        else:
            try:
                files.setdefault(name, []).append(cleanup.enter_context(Path(value[1:]).expanduser().open("rb")))
            except OSError as error:
                reason = f"Cannot read {value[1:]}: {error.strerror}. For text that starts with @, write @@."
                raise CommandError(reason) from None
    return {name: values if len(values) > 1 else values[0] for name, values in texts.items()}, dict(files)


def ask(client: Client, question: Question, typed: dict[str, str]) -> bool:
    """Returns False if the input has ended first. `typed` keeps the lines, for when the answer is refused."""
    _say(f"\n{question['name']}\n{question['schema'].get('description', '')}".rstrip())
    if question["show"] is not None:
        lines = to_json(question["show"], indent=2).decode().splitlines()
        _say("\n".join(lines[:_MOST_LINES_SHOWN] + ["…"] * (len(lines) > _MOST_LINES_SHOWN)))
    for error in question.get("errors", ()):
        _say(f"{error['pointer'][2:]}: {error['detail']}".removeprefix(": "))
    while True:
        try:
            if "properties" not in _resolved(question["schema"], question["schema"]):
                client.answer(question, from_json(_line("Your answer, as JSON", is_hidden=False)))
                return True
            with ExitStack() as cleanup:
                form, files = read_fields(_fields(question, typed), cleanup)
                given = question["defaults"] if isinstance(question["defaults"], dict) else {}
                form = {name: value for name, value in given.items() if name not in files} | form
                client.answer(question, form, files=files if form or files else None)
            return True
        except EOFError:
            return False
        except (ClientError, CommandError, ValueError) as refusal:
            _say(str(refusal))
            if isinstance(refusal, ClientError) and refusal.status not in (413, 422):
                return True


def _fields(question: Question, typed: dict[str, str]) -> list[str]:
    schema, given = question["schema"], question["defaults"] if isinstance(question["defaults"], dict) else {}
    fields = {name: _resolved(schema, each) for name, each in _resolved(schema, schema)["properties"].items()}
    if not fields:
        _line("Press Enter to go on", is_hidden=False)
    sent = []
    for name, field in fields.items():
        choices = ["yes", "no"] if field.get("type") == "boolean" else field.get("enum", ())
        hint = " or ".join(map(str, choices)) or ("@FILE" if field.get("x-upload") else "")
        is_hidden = is_secret(field) or has_secret_name(name)
        default = None if is_hidden else _as_typed(typed.get(name, given.get(name, field.get("default"))))
        words = field.get("title", name) + f" ({hint})" * bool(hint) + f" [{default}]" * (default is not None)
        if line := _line(words, is_hidden=is_hidden) or typed.get(name):
            typed[name] = line
            sent.append(f"{name}={line if hint == '@FILE' or line[0] != '@' else '@' + line}")
    return sent


def _as_typed(value: Any) -> str | None:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if value is None or isinstance(value, str) else to_json(value).decode()


def _resolved(root: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    inner = next((each for each in schema.get("anyOf", ()) if each.get("type") != "null"), schema)
    target = root["$defs"][inner["$ref"].rpartition("/")[2]] if "$ref" in inner else inner
    return {**target, **schema}


def _line(words: str, *, is_hidden: bool) -> str:
    if is_hidden and sys.stdin.isatty():
        return getpass(harmless(f"{words}: "))
    print(harmless(f"{words}: "), end="", file=sys.stderr, flush=True)
    return input()


def _say(text: str) -> None:
    print(harmless(text), file=sys.stderr)
