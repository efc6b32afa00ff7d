"""Second readings of what an HTML form sent.

Such a form holds only text. Where the model's own code sees a value first, it gets that text. The code may leave the
text alone, or expect a number or a list, so the job also carries what a gateway would have made of it.
"""

from typing import Any

Reading = tuple[list[str | int], Any]
"""The way to a value, and what to put there if the model cannot use the first reading."""


def get_at(form: Any, path: list[str | int]) -> Any:
    for step in path:
        form = form[step]
    return form


def put_at(form: Any, path: list[str | int], value: Any) -> Any:
    """Changes the form in place, unless the path is empty."""
    if not path:
        return value
    get_at(form, path[:-1])[path[-1]] = value
    return form


def put_along(group: Any, path: list[Any], value: Any) -> None:
    """As an `AliasPath` leads, through groups and lists."""
    step, *rest = path
    if isinstance(group, list) and isinstance(step, int):
        group += [None] * (max(step + 1, -step) - len(group))
        group += [None] * -step if not rest and step < 0 and group[step] is not None else []
    elif not isinstance(group, dict):
        return
    if not rest:
        group[step] = value
        return
    if (group[step] if isinstance(group, list) else group.get(step)) is None:
        group[step] = [] if isinstance(rest[0], int) else {}
    put_along(group[step], rest, value)
