"""The words, numbers and times of one language, from the message catalogs."""

import gettext
import logging
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from io import StringIO
from pathlib import Path
from typing import Any

from babel import Locale
from babel.dates import format_datetime
from babel.messages.pofile import PoFileError, read_po
from babel.numbers import format_decimal

from passoff.model.checkup import Checkup, FieldError
from passoff.model.languages import language_code
from passoff.model.messages import Message, in_english
from passoff.model.settings import BadSetting
from passoff.model.spec import FunctionSpec
from passoff_gateway.forms.numbers import write_number

log = logging.getLogger("passoff.gateway")

SHIPPED = Path(__file__).with_name("locales")

Entry = tuple[Sequence[str], Callable[[int], int]]
"""A message's forms, and which of them a count takes."""


class Language:
    def __init__(self, code: str, entries: dict[str, Entry]) -> None:
        self.locale, self._entries = Locale.parse(code), entries
        self.tag = code.replace("_", "-")
        self.direction = self.locale.text_direction
        self._is_source = code == "en" and not entries

    def say(self, text: str) -> str:
        """Text that is no `Message`, such as a step's name, is looked up as it is."""
        if self._is_source:
            return text
        if not (isinstance(text, Message) and text.values):
            return self._entries[text][0][0] if text in self._entries else text
        count = text.values["count"] if text.plural else 1
        forms, choose = self._entries.get(text.template) or ((text.template, text.plural or ""), lambda n: n != 1)
        template = forms[min(choose(count), len(forms) - 1) if text.plural else 0]
        return template.format_map({name: self._shown(value) for name, value in text.values.items()})

    def gettext(self, template: str, /, **values: object) -> str:
        return self.say(Message(template, None, values))

    def ngettext(self, singular: str, plural: str, count: int, /, **values: object) -> str:
        return self.say(Message(singular, plural, {"count": count, **values}))

    def number(self, value: float) -> str:
        """Its digits are not grouped, since it may be a year or an id."""
        return write_number(str(value), self.locale)

    def errors(self, errors: Sequence[FieldError]) -> list[FieldError]:
        return [error | {"detail": self.say(error["detail"])} for error in errors]

    def checkup(self, job: Checkup) -> Checkup:
        if self._is_source:
            return job
        said, waiting, message = job.copy(), job["waiting"], job["message"]
        said["waiting"], said["message"] = waiting and self.say(waiting), message and self.say(message)
        if error := job["error"]:
            said["error"] = error = error | {"message": self.say(error["message"])}
            if "errors" in error:
                error["errors"] = self.errors(error["errors"])
        if question := job.get("question"):
            said["question"] = question = question | {"name": self.say(question["name"])}
            if "errors" in question:
                question["errors"] = self.errors(question["errors"])
        return said

    def _shown(self, value: Any) -> object:
        if isinstance(value, Message):
            return self.say(value)
        if isinstance(value, datetime):
            return f"{format_datetime(value, 'medium', locale=self.locale)} UTC"
        if isinstance(value, int | float):
            return _Number(value, self.locale)
        # Isolated, or right-to-left text around it would reorder a date or an address.
        return f"\u2068{value}\u2069" if self.direction == "rtl" else value


ENGLISH = Language("en", {})


class _Number:
    def __init__(self, value: float, locale: Locale) -> None:
        self._value, self._locale = value, locale

    def __format__(self, spec: str) -> str:
        if spec == ",":
            return format_decimal(self._value, locale=self._locale)
        return write_number(str(in_english(self._value)), self._locale)


class Languages:
    """The app's catalogs are read at once, so that a mistake in one stops the start. Passoff's are read on demand."""

    def __init__(self, default: str, folder: Path | None = None) -> None:
        self._own = {_code_of(path): read_catalog(path) for path in sorted(folder.glob("*.po"))} if folder else {}
        self._made: dict[str, Language] = {}
        self.default = self._get(default)

    def of(self, spec: FunctionSpec | None) -> Language:
        return self._get(spec.language) if spec and spec.language else self.default

    def _get(self, code: str) -> Language:
        return self._made.get(code) or self._made.setdefault(code, self._make(code))

    def _make(self, code: str) -> Language:
        base, entries = code.partition("_")[0], {}
        if (shipped := SHIPPED / f"{base}.po").exists():
            entries = read_catalog(shipped)
        entries |= self._own.get(base, {}) | self._own.get(code, {})
        if not entries and base != "en":
            log.warning(
                "No catalog has the language %s, so its words are English. Add theme/locales/%s.po.", code, base
            )
        return Language(code, entries)


def read_catalog(path: Path) -> dict[str, Entry]:
    try:
        catalog = read_po(StringIO(path.read_text("utf-8-sig")), _code_of(path), abort_invalid=True)
        choose = gettext.c2py(catalog.plural_expr)
    except (OSError, ValueError, LookupError, PoFileError) as error:
        raise BadSetting(f"{path} is not a catalog in UTF-8 that gettext can read: {error}") from None
    entries: dict[str, Entry] = {}
    for message in catalog:
        sources, forms = (_as_forms(texts) for texts in (message.id, message.string))
        if sources[0] and all(forms) and not message.fuzzy:
            known = {name for source in sources for name in placeholders(source)}
            known |= {name.replace(":,", "") for name in known}
            if known and (unknown := {name for form in forms for name in placeholders(form)} - known):
                raise BadSetting(f"{path}:{message.lineno}: {sources[0]!r} has no placeholder {min(unknown)}.")
            entries[sources[0]] = forms, choose
    return entries


def placeholders(template: str) -> set[str]:
    """Each as it is written. A stray brace counts as one."""
    return set(re.findall(r"\{[^{}]*\}|[{}]", template))


def _as_forms(texts: Any) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts or [""]


def _code_of(path: Path) -> str:
    try:
        return language_code(path.stem)
    except ValueError:
        raise BadSetting(f"{path} must be named for its language, such as de.po or pt_BR.po.") from None
