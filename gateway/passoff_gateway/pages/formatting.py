"""Programmers' names and numbers, put the way a visitor would say them."""

import re
from typing import Any
from urllib.parse import unquote

from babel.units import format_unit

from passoff.model.checkup import FieldError
from passoff.model.messages import _
from passoff.model.spec import FunctionSpec
from passoff_gateway.forms.shape import Shape
from passoff_gateway.language import Language

_WORDS = re.compile(r"[^\W\d_][\w-]*")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_ACRONYMS = {word.lower(): word for word in ("ID", "IDs", "URL", "URLs", "API", "CSV", "PDF", "SKU", "IP", "UUID")}


def label(name: str) -> str:
    """`user_id` becomes "User ID". Anything that is not a Python-style name stays as it is."""
    if not (name.islower() and _WORDS.fullmatch(name)):
        return name
    text = " ".join(_ACRONYMS.get(word, word) for word in re.split("[_-]+", name)).strip()
    return text[0].upper() + text[1:]


def heading(spec: FunctionSpec) -> str:
    return spec.title or label(spec.name)


def field_label(shape: Shape, language: Language) -> str:
    if shape.name.isdecimal():
        return language.say(shape.title or _("Part {number}", number=int(shape.name) + 1))
    name = _HUMP.sub("_", shape.name).lower()
    made_up_by_pydantic = shape.title == shape.name.title().replace("_", " ") and _WORDS.fullmatch(name)
    return language.say(label(name) if made_up_by_pydantic else shape.title or label(shape.name))


def place(pointer: str, shape: Shape | None, language: Language) -> str:
    """`#/items/0/sku` becomes "Items, entry 1, SKU", in the form's own labels where it has them."""
    parts = []
    for escaped in pointer.split("/")[1:]:
        name = unquote(escaped).replace("~1", "/").replace("~0", "~")
        if shape and name in shape.fields:
            shape = shape.fields[name]
            parts.append(field_label(shape, language))
        else:
            shape, is_index = shape and shape.item, re.fullmatch("[0-9]{1,9}", name)
            parts.append(language.say(_("entry {number}", number=int(name) + 1) if is_index else label(name)))
    return ", ".join(parts)


def labelled(errors: list[FieldError], shape: Shape | None, language: Language) -> Any:
    return [{**error, "label": place(error["pointer"], shape, language)} for error in errors]


def paragraphs(text: str) -> list[str]:
    return [paragraph for paragraph in re.split(r"\n\s*\n", text.strip()) if paragraph]


def file_size(size: int, language: Language) -> str:
    units = ("byte", "kilobyte", "megabyte", "gigabyte")
    power = next((power for power in range(3) if size < 999.5 * 1000**power), 3)
    amount = size / 1000**power
    shown = round(amount, 1) if amount < 10 else round(amount)
    return format_unit(shown, f"digital-{units[power]}", "short" if power else "long", locale=language.locale)
