"""Which of a value's two readings the model's own code gets first (`passoff/model/readings.py`)."""

from dataclasses import dataclass
from typing import Any

from passoff.model.readings import Reading
from passoff_gateway.forms.numbers import plain_number


@dataclass(slots=True)
class Either:
    text: str
    value: Any
    has_own_code: bool
    """The code is on this field, and not only on a model around it, which may well add or compare its numbers."""

    @property
    def is_text_first(self) -> bool:
        """Yes, unless code that leaves the text alone, or only splits it at commas, would get a wrong value."""
        text, value = self.text, as_read(self.value)
        if isinstance(value, list | dict):
            return bool(text) and "\n" not in text and text[0] not in "[{"
        if not self.has_own_code and (isinstance(value, int | float) or plain_number(str(value)) is not None):
            return False
        number, read = plain_number(text), plain_number(str(value))
        # pydantic takes a German 1.000 for one, and Python takes "false" for true.
        return value is not False and (number is None or read is None or number == read)


def first_readings(value: Any, path: list[str | int], second: list[Reading]) -> Any:
    if isinstance(value, Either):
        if value.is_text_first:
            second.append((path, as_read(value)))
            return value.text
        second.append((path, value.text))
        return as_read(value)
    if isinstance(value, dict):
        return {name: first_readings(inner, [*path, name], second) for name, inner in value.items()}
    if isinstance(value, list):
        return [first_readings(inner, [*path, n], second) for n, inner in enumerate(value)]
    return value


def as_read(value: Any) -> Any:
    """With no text in place of a value."""
    if isinstance(value, Either):
        return as_read(value.value)
    if isinstance(value, dict):
        return {name: as_read(inner) for name, inner in value.items()}
    return [*map(as_read, value)] if isinstance(value, list) else value
