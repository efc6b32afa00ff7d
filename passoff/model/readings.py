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
