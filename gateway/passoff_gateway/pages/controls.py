"""Chooses the control for each field of a form, and fills it with its default or with what was sent."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from passoff.model.checkup import FieldError, pointer
from passoff.model.field_errors import Path
from passoff.model.messages import _
from passoff.model.secret_names import packs_secret
from passoff_gateway.forms.bounds import MAX_FIELDS
from passoff_gateway.forms.names import Sent, tidy
from passoff_gateway.forms.scalars import BOOLEANS
from passoff_gateway.forms.shape import VALUE_FIELD, Shape, as_text
from passoff_gateway.forms.uploads import Uploaded
from passoff_gateway.language import Language
from passoff_gateway.pages.formatting import field_label, label, place
from passoff_gateway.pages.inputs import Attributes, input_attributes, is_long_text, text_checks
from passoff_gateway.pages.sending import as_sent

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
    in_code: bool = False
    """The model's own code sees it first, so a browser cannot tell what is wrong."""
    model_path: Path = ()
    """Where the model reads it, and so reports its errors."""

    def at(self, step: str | int, alias: Iterable[str | int]) -> "Spot":
        return replace(self, path=(*self.path, step), model_path=(*self.model_path, *alias))


class Drawing:
    """One rendering of a form: fresh, or as it was sent, with its errors."""

    def __init__(
        self,
        shape: Shape,
        language: Language,
        sent: Sent | None = None,
        errors: Iterable[FieldError] = (),
        defaults: Any = None,
    ) -> None:
        """`defaults` go before the model's own."""
        self._fresh, self._language, sent = sent is None, language, sent or as_sent(shape, defaults, language.locale)
        self._unplaced = {error["pointer"]: language.say(error["detail"]) for error in errors}
        self._anchors: dict[str, str] = {}
        sentences = dict(self._unplaced)
        if shape.is_one_value:
            control = self._control(shape, sent.children.get(VALUE_FIELD, sent), Spot((VALUE_FIELD,)))
            self.controls = [replace(control, label=language.say(_("Data")))]
        else:
            self.controls = self._fields(shape, sent, Spot(in_code=shape.has_code))
        self.summary = [
            (self._anchors.get(where), place(where, shape, language), sentences[where])
            for where in (*self._anchors, *self._unplaced)  # In the order of the page.
        ]

    def _fields(self, shape: Shape, sent: Sent, spot: Spot) -> list[Control]:
        spot = replace(spot, inside=(*spot.inside, shape.ref))
        controls = []
        for name, inner in shape.fields.items():
            where, its = sent.find(shape.paths(name), name)
            controls.append(self._control(inner, its, spot.at(name, where)))
        return controls

    def _control(self, shape: Shape, sent: Sent, spot: Spot) -> Control:
        language, spot = self._language, replace(spot, in_code=spot.in_code or shape.has_code)
        if self._fresh and not spot.loose and sent == Sent() and _can_fill_in_default(shape):
            sent = as_sent(shape, shape.schema.get("default"), language.locale)
        first, *rest = spot.path
        control = Control(
            name=str(first) + "".join(f"[{part}]" for part in rest),
            id="field" + pointer(spot.path)[1:],
            label=field_label(shape, language),
            help=language.say(shape.schema.get("description", "")),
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
            _fill(control, shape, sent, spot, language)
        self._take_errors(control, pointer(spot.model_path))
        return control

    def _rows(self, control: Control, shape: Shape, sent: Sent, spot: Spot) -> None:
        rows = sent.rows() if sent.numbered else []
        needed = shape.schema.get("minItems", 0)
        most = shape.schema.get("maxItems", MAX_FIELDS)
        count = max(len(rows) + 1, needed, 1 if spot.loose else _ROWS_OFFERED)
        count = max(len(rows), min(count, most))
        control.widget = "rows"
        control.attributes["data-max"] = most
        for n, row in enumerate(rows + [Sent()] * (count - len(rows))):
            child = self._control(shape.item, row, replace(spot.at(n, [n]), loose=spot.loose or n >= needed))
            entry = self._language.say(_("Entry {number}", number=n + 1))
            control.children.append(replace(child, label=entry, help="", optional=False))

    def _take_errors(self, control: Control, own: str) -> None:
        its = (where for where in self._unplaced if where == own or where.startswith(own + "/"))
        for where in sorted(its, key=lambda where: (len(where), where)):
            within = place(where.removeprefix(own), None, self._language)
            sentence = self._unplaced.pop(where)
            control.errors.append(f"{within[0].upper()}{within[1:]}: {sentence}" if within else sentence)
            self._anchors[where] = control.id


def _can_fill_in_default(shape: Shape) -> bool:
    """If it would not come back as it is, the box stays blank, which also gives the default."""
    default = shape.schema.get("default")
    if shape.holds_secret or shape.kind in ("list", "boolean"):
        return not shape.holds_secret
    return not shape.has_code and not (isinstance(default, str) and (shape.kind == "union" or tidy(default) != default))


def _is_group(shape: Shape, spot: Spot) -> bool:
    return bool(shape.fields) and (shape.ref is None or shape.ref not in spot.inside)


def _fill(control: Control, shape: Shape, sent: Sent, spot: Spot, language: Language) -> None:
    values = sent.values
    if shape.kind == "list":
        values = values + [value for row in sent.children.values() for value in row.values]
    elif shape.fields and not values and not sent.blank:
        values = [as_text(_as_json(sent))]
    control.lost_files = [value.filename for value in values if isinstance(value, Uploaded)]
    values = [] if shape.holds_secret else [value for value in values if not isinstance(value, Uploaded)]
    values = [value for value in values if not packs_secret(value)]
    control.value = values[-1] if values else ""
    if shape.kind == "file" or (shape.kind == "list" and shape.item.kind == "file"):
        _fill_file(control, shape)
    elif shape.kind == "boolean":
        _fill_boolean(control, shape, spot.loose)
    elif shape.kind == "choice":
        control.widget = "select"
        control.options = _options(shape, [control.value])
        if shape.nullable or not any(chosen for _value, _text, chosen in control.options):
            control.options.insert(0, ("", _("No answer") if control.optional else _("Choose…"), False))
    elif shape.kind == "list":
        _fill_list(control, shape, values, language)
    elif shape.kind in ("object", "tuple") or any(member.kind == "object" for member in shape.members):
        control.widget = "textarea"
        control.help = " ".join([control.help, language.say(_("Enter it as JSON."))]).strip()
        control.attributes |= {"class": "code", "spellcheck": "false"}
    else:
        control.widget = "textarea" if is_long_text(shape) else "input"
        if not is_long_text(shape):
            control.attributes |= input_attributes(shape, control.value, language.locale, is_checked=not spot.in_code)
        if not spot.in_code:
            control.attributes |= text_checks(shape)
        if not shape.secret and (default := as_sent(shape, shape.schema.get("default"), language.locale).values):
            control.attributes["placeholder"] = default[0]
    control.options = [(value, language.say(text), chosen) for value, text, chosen in control.options]


def _as_json(sent: Sent) -> object:
    """For a model inside itself, whose box takes JSON."""
    inner = {name: _as_json(child) for name, child in sent.children.items() if not child.blank}
    return ([*inner.values()] if sent.numbered else inner) if inner else sent.values[-1]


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
        control.options = [
            ("", _("No answer"), False),
            ("true", _("Yes"), answer is True),
            ("false", _("No"), answer is False),
        ]
    else:
        control.widget = "checkbox"
        control.optional = False
        must = shape.schema.get("const") is True and not loose
        control.attributes = {"checked": "" if answer else None, "required": "" if must else None}


def _fill_list(control: Control, shape: Shape, values: list[str], language: Language) -> None:
    if not shape.schema.get("minItems"):
        control.attributes["required"] = None
    if shape.item.kind == "choice":
        control.widget = "checkboxes"
        control.options = _options(shape.item, values)
    else:
        control.widget = "textarea"
        control.value = "\n".join(values)
        hint = language.say(_("One per line."))
        if "per line" not in control.help.lower() and hint not in control.help:
            control.help = f"{control.help} {hint}".strip()


def _options(shape: Shape, values: list[str]) -> list[tuple[str, str, bool]]:
    chosen = set(map(tidy, values))
    return [(text, label(text), text in chosen) for text in shape.options]
