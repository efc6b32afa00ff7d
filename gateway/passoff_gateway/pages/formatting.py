"""Programmers' names and numbers, put the way a visitor would say them."""

import re
from urllib.parse import unquote

from passoff_gateway.forms.shape import Shape

_SNAKE_CASE = re.compile(r"[a-z][a-z0-9_-]*")
_ACRONYMS = {word.lower(): word for word in ("ID", "IDs", "URL", "URLs", "API", "CSV", "PDF", "SKU", "IP", "UUID")}


def label(name: str) -> str:
    """`user_id` becomes "User ID". Anything that is not a Python-style name stays as it is."""
    if not _SNAKE_CASE.fullmatch(name):
        return name
    text = " ".join(_ACRONYMS.get(word, word) for word in re.split("[_-]+", name)).strip()
    return text[0].upper() + text[1:]


def field_label(shape: Shape) -> str:
    if shape.name.isdecimal():
        return shape.title or f"Part {int(shape.name) + 1}"
    made_up_by_pydantic = shape.title == shape.name.title().replace("_", " ") and _SNAKE_CASE.fullmatch(shape.name)
    return label(shape.name) if made_up_by_pydantic or not shape.title else shape.title


def place(pointer: str, shape: Shape | None) -> str:
    """`#/items/0/sku` becomes "Items, entry 1, SKU", in the form's own labels where it has them."""
    parts = []
    for escaped in pointer.split("/")[1:]:
        name = unquote(escaped).replace("~1", "/").replace("~0", "~")
        if shape and name in shape.fields:
            shape = shape.fields[name]
            parts.append(field_label(shape))
        else:
            shape = shape and shape.item
            parts.append(f"entry {int(name) + 1}" if re.fullmatch("[0-9]{1,9}", name) else label(name))
    return ", ".join(parts)


def paragraphs(text: str) -> list[str]:
    return [paragraph for paragraph in re.split(r"\n\s*\n", text.strip()) if paragraph]


def time_left(seconds: int | None) -> str:
    """`timeLeft` in scripts/meter.js says the same."""
    if seconds is None:
        return ""
    if seconds < 5:
        return "A few seconds left"
    if seconds < 90:
        return f"About {seconds} seconds left"
    if seconds < 90 * 60:
        return f"About {(seconds + 30) // 60} minutes left"
    return f"About {(seconds + 1800) // 3600} hours left"
