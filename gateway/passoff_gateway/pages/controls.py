"""Chooses the control for each field of a form, and fills it with its default or with what was sent."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from passoff.model.checkup import FieldError, pointer
from passoff_gateway.forms.bounds import MAX_INDEX
from passoff_gateway.forms.check import Path
from passoff_gateway.forms.names import Sent, tidy
from passoff_gateway.forms.scalars import BOOLEANS
from passoff_gateway.forms.shape import Shape, as_text
from passoff_gateway.forms.uploads import Uploaded
from passoff_gateway.pages.formatting import field_label, label, place
from passoff_gateway.pages.inputs import Attributes, input_attributes, is_long_text, text_checks

_ROWS_OFFERED = 3


@dataclass
class Control:
    name: str
    id: str
    label: str
    help: str
    optional: bool
    widget: Literal["input", "textarea", "select", "checkbox", "checkboxes", "group", "rows"] = "input"
    attributes: Attributes = field(default_factory=dict)
    value: str = ""
    options: list[tuple[str, str, bool]] = field(default_factory=list)
    """The value, the label, and whether it is chosen."""
    children: list["Control"] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    lost_files: list[str] = field(default_factory=list)
    """The names of the files in a refused post. No page can choose them again for the visitor."""


@dataclass(frozen=True)
class Spot:
    """Where in the form a field is."""

    path: Path = ()
    inside: tuple[str | None, ...] = ()
    """The models around it, to notice one that holds itself."""
    loose: bool = False
    """It is in a group that may be left blank, so it can be neither demanded nor filled in beforehand."""


class Drawing:
    """One rendering of a form: fresh, or as it was sent, with its errors."""

    def __init__(self, shape: Shape, sent: Sent | None = None, errors: Iterable[FieldError] = ()) -> None:
        self._fresh = sent is None
        self._unplaced = {error["pointer"]: error["detail"] for error in errors}
        self._anchors: dict[str, str] = {}
        sentences = dict(self._unplaced)
        self.controls = self._fields(shape, sent or Sent(), Spot())
        self.summary = [
            (self._anchors.get(where), place(where, shape), sentences[where])
            for where in (*self._anchors, *self._unplaced)  # In the order of the page.
        ]

    def _fields(self, shape: Shape, sent: Sent, spot: Spot) -> list[Control]:
        spot = replace(spot, inside=(*spot.inside, shape.ref))
        return [
            self._control(inner, sent.child(name), replace(spot, path=(*spot.path, name)))
            for name, inner in shape.fields.items()
        ]

    def _control(self, shape: Shape, sent: Sent, spot: Spot) -> Control:
        default = shape.schema.get("default")
        if self._fresh and not spot.loose and sent == Sent() and not shape.holds_secret:
            sent = _as_sent(shape, default)
        first, *rest = spot.path
        control = Control(
            name=str(first) + "".join(f"[{part}]" for part in rest),
            id="field" + pointer(spot.path)[1:],
            label=field_label(shape),
            help=shape.schema.get("description", ""),
            optional=not shape.required or shape.nullable,
        )
        if _is_group(shape, spot):
            control.widget = "group"
            control.optional = shape.skippable
            control.children = self._fields(shape, sent, replace(spot, loose=spot.loose or shape.skippable))
        elif shape.kind == "list" and _is_group(shape.item, spot):
            self._rows(control, shape, sent, spot)
        else:
            control.attributes["required"] = "" if not control.optional and not spot.loose else None
            _fill(control, shape, sent, spot.loose)
        self._take_errors(control, pointer(spot.path))
        return control

    def _rows(self, control: Control, shape: Shape, sent: Sent, spot: Spot) -> None:
        rows = sent.rows() if sent.numbered else []
        needed = shape.schema.get("minItems", 0)
        most = shape.schema.get("maxItems", MAX_INDEX + 1)
        count = max(len(rows) + 1, needed, 1 if spot.loose else _ROWS_OFFERED)
        count = max(len(rows), min(count, most))
        control.widget = "rows"
        control.attributes["data-max"] = most
        for n, row in enumerate(rows + [Sent()] * (count - len(rows))):
            child = self._control(shape.item, row, replace(spot, path=(*spot.path, n), loose=spot.loose or n >= needed))
            control.children.append(replace(child, label=f"Entry {n + 1}", help="", optional=False))

    def _take_errors(self, control: Control, own: str) -> None:
        for where in [where for where in self._unplaced if where == own or where.startswith(own + "/")]:
            within = place(where.removeprefix(own), None)
            sentence = self._unplaced.pop(where)
            control.errors.append(f"{within[0].upper()}{within[1:]}: {sentence}" if within else sentence)
            self._anchors[where] = control.id


def _is_group(shape: Shape, spot: Spot) -> bool:
    return bool(shape.fields) and (shape.ref is None or shape.ref not in spot.inside)


def _fill(control: Control, shape: Shape, sent: Sent, loose: bool) -> None:
    values = sent.values
    if shape.kind == "list":
        values = values + [value for row in sent.children.values() for value in row.values]
    control.lost_files = [value.filename for value in values if isinstance(value, Uploaded)]
    values = [] if shape.holds_secret else [value for value in values if not isinstance(value, Uploaded)]
    control.value = values[-1] if values else ""
    if shape.kind == "file" or (shape.kind == "list" and shape.item.kind == "file"):
        _fill_file(control, shape)
    elif shape.kind == "boolean":
        _fill_boolean(control, shape, loose)
    elif shape.kind == "choice":
        control.widget = "select"
        control.options = _options(shape, [control.value])
        if shape.nullable or not any(chosen for _, _, chosen in control.options):
            control.options.insert(0, ("", "No answer" if control.optional else "Choose…", False))
    elif shape.kind == "list":
        _fill_list(control, shape, values)
    elif shape.kind in ("object", "tuple") or any(member.kind == "object" for member in shape.members):
        control.widget = "textarea"
        control.help = f"{control.help} Enter it as JSON.".strip()
        control.attributes |= {"class": "code", "spellcheck": "false"}
    else:
        control.widget = "textarea" if is_long_text(shape) else "input"
        control.attributes |= text_checks(shape) if is_long_text(shape) else input_attributes(shape, control.value)
        if shape.schema.get("default") is not None and not shape.secret:
            control.attributes["placeholder"] = as_text(shape.schema["default"])


def _fill_file(control: Control, shape: Shape) -> None:
    control.value = ""
    control.attributes |= {"type": "file", "accept": shape.schema.get("accept")}
    if shape.kind == "list":
        control.attributes["multiple"] = ""
        if not shape.schema.get("minItems"):
            control.attributes["required"] = None


def _fill_boolean(control: Control, shape: Shape, loose: bool) -> None:
    answer = BOOLEANS.get(tidy(control.value).lower())
    if shape.nullable or (loose and shape.schema.get("default")):
        control.widget = "select"
        control.options = [("", "No answer", False), ("true", "Yes", answer is True), ("false", "No", answer is False)]
    else:
        control.widget = "checkbox"
        control.optional = False
        must = shape.schema.get("const") is True and not loose
        control.attributes = {"checked": "" if answer else None, "required": "" if must else None}


def _fill_list(control: Control, shape: Shape, values: list[str]) -> None:
    if not shape.schema.get("minItems"):
        control.attributes["required"] = None
    if shape.item.kind == "choice":
        control.widget = "checkboxes"
        control.options = _options(shape.item, values)
    else:
        control.widget = "textarea"
        control.value = "\n".join(values)
        if "per line" not in control.help.lower():
            control.help = f"{control.help} One per line.".strip()


def _options(shape: Shape, values: list[str]) -> list[tuple[str, str, bool]]:
    chosen = set(map(tidy, values))
    return [(text, label(text), text in chosen) for text in shape.options]


def _as_sent(shape: Shape, value: Any) -> Sent:
    """A default, as the form would send it."""
    if value is None:
        return Sent()
    if shape.kind == "list":
        return Sent(children={str(n): _as_sent(shape.item, item) for n, item in enumerate(value)})
    if shape.fields:
        given = value if isinstance(value, dict) else {str(n): item for n, item in enumerate(value)}
        return Sent(children={name: _as_sent(inner, given.get(name)) for name, inner in shape.fields.items()})
    return Sent([as_text(value)])
