"""A page's form, filled in and sent by the rules of the HTML standard, with no browser."""

import re
from html.parser import HTMLParser
from urllib.parse import urlencode


class HtmlForm(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.controls, self._textarea = [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = {name: value or "" for name, value in attributes}
        if tag in ("input", "select", "textarea"):
            self.controls.append({"type": tag, "value": "", **given})
            self._textarea = self.controls[-1] if tag == "textarea" else None
        elif tag == "option":
            select = self.controls[-1]
            select.setdefault("options", []).append(given["value"])
            if "selected" in given or len(select["options"]) == 1:
                select["value"] = given["value"]

    def handle_data(self, text):
        if self._textarea:
            self._textarea["value"], self._textarea = text.removeprefix("\n"), None

    def named(self, name):
        return [control for control in self.controls if control["name"] == name]

    @property
    def values(self):
        return dict(self._pairs())

    def body(self):
        """Raises if a browser would not send it."""
        for control in self.controls:
            _check(control)
        return urlencode([(name, re.sub(r"\r?\n", "\r\n", value)) for name, value in self._pairs()])

    def _pairs(self):
        sent = (each for each in self.controls if each["type"] != "checkbox" or "checked" in each)
        return [(control["name"], control["value"]) for control in sent]


def _check(control):
    value, kind = control["value"], control["type"]
    assert "required" not in control or ("checked" in control if kind == "checkbox" else value), control
    if not value:
        return
    assert value in control.get("options", [value]), control
    assert int(control.get("minlength", 0)) <= len(value) <= int(control.get("maxlength", len(value))), control
    assert re.fullmatch(control.get("pattern", "(?s:.*)"), value), control
    if kind == "number":
        assert float(control.get("min", "-inf")) <= float(value) <= float(control.get("max", "inf")), control
