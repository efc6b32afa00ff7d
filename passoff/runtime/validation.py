"""Has the model judge a posted form, and chooses among the readings of its values (`model/readings.py`)."""

import traceback
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from passoff.model.readings import Reading, get_at, put_at

_WRONG_TYPE = ("_type", "_parsing", "literal_error", "enum", "union_tag_invalid")
_MOST_ROUNDS = 20


def validate(form: TypeAdapter[Any], posted: Any, readings: Sequence[Reading]) -> Any:
    """A value gets its second reading only if the model has no use for the first. A validator's own no stands."""
    left, refusal, rounds = [*readings], None, 0
    while True:
        try:
            if not (due := left and _taken_apart(form, posted, left)):
                return form.validate_json(to_json(posted))
        except ValidationError as invalid:
            if not (due := left and _left_as_text(posted, left, refusal := invalid)):
                raise
        except (TypeError, AttributeError) as crash:
            if not (due := left and _crashed_on(form, posted, left, crash)):
                if refusal:
                    raise refusal from None
                raise
        due = left if (rounds := rounds + 1) > _MOST_ROUNDS else due
        posted, taken = _with(posted, due), {id(reading) for reading in due}
        left = [reading for reading in left if id(reading) not in taken]


def _with(posted: Any, readings: list[Reading]) -> Any:
    posted = deepcopy(posted)
    for path, value in readings:
        posted = put_at(posted, path, value)
    return posted


def _left_as_text(posted: Any, readings: list[Reading], invalid: ValidationError) -> list[Reading]:
    """By the text and the place. If no place fits, the model's code has moved the text, as to a field's new name."""
    places: dict[str, set[object]] = {}
    for error in invalid.errors(include_url=False, include_context=False):
        if error["type"].endswith(_WRONG_TYPE) and isinstance(error["input"], str):
            places.setdefault(error["input"], set()).update(error["loc"])
    texts = [(text, reading) for reading in readings if isinstance(text := get_at(posted, reading[0]), str)]
    in_place = [reading for text, reading in texts if text in places and places[text].issuperset(reading[0])]
    if in_place or not places:
        return in_place
    # Or it has only tidied it.
    refused = set().union(*places.values())
    return [reading for text, reading in texts if text in places] or [
        reading for _text, reading in texts if refused.issuperset(reading[0]) and not isinstance(reading[1], list)
    ]


def _crashed_on(form: TypeAdapter[Any], posted: Any, readings: list[Reading], crash: Exception) -> list[Reading]:
    """A validator has met a type that it does not expect, while another may need the text that it has.

    Fields are validated in order, so the one at fault is the last whose second reading makes a difference.
    """

    def crashes_alike(start: int) -> bool:
        try:
            form.validate_json(to_json(_with(posted, readings[start:])))
        except Exception as other:
            return _signature(other) == _signature(crash)
        return False

    if not (count := bisect_left(range(len(readings)), True, key=crashes_alike)):
        return []
    return [reading for reading in readings if _field(reading) == _field(readings[count - 1])]


def _signature(error: Exception) -> object:
    return repr(error), [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)][-1]


def _field(reading: Reading) -> list[str]:
    """It is the same in every row of a list."""
    return [step for step in reading[0] if isinstance(step, str)]


def _taken_apart(form: TypeAdapter[Any], posted: Any, readings: list[Reading]) -> list[Reading]:
    """The texts that a validator takes for a list, and would go through letter by letter."""
    found: list[Reading] = []

    class Watched(str):
        reading: Reading

        def __iter__(self) -> Iterator[Any]:
            found.append(self.reading)
            return iter(list(self.reading[1]))

    lists = [each for each in readings if isinstance(each[1], list) and isinstance(get_at(posted, each[0]), str)]
    if lists:
        texts = [Watched(get_at(posted, path)) for path, _ in lists]
        for text, reading in zip(texts, lists, strict=True):
            text.reading = reading
        with suppress(Exception):
            form.validate_python(_with(posted, [(text.reading[0], text) for text in texts]))
    return found
