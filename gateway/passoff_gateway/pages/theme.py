"""The app's `theme/` folder: its name, logo, colors, files and base template."""

import mimetypes
import tomllib
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from pydantic import BaseModel, Field, ValidationError

from passoff.model.settings import BadSetting
from passoff.model.storage import MIB
from passoff.upload import saved_encoding
from passoff_gateway.links import link
from passoff_gateway.pages.assets import PREFIX, Asset, make_asset

DEFAULT_FOLDER = Path("theme")

_PICTURES = (".svg", ".png", ".webp", ".jpg", ".jpeg", ".gif", ".avif", ".ico")
_SERVED = {*_PICTURES, ".css", ".js", ".woff", ".woff2", ".ttf", ".otf"}
_TYPES = mimetypes.MimeTypes().types_map[True] | {".webp": "image/webp", ".js": "text/javascript"}
_MOST_BYTES = 20 * MIB

Color = Annotated[str, Field(pattern=r"^#([0-9a-fA-F]{3}){1,2}$")]


class _Colors(BaseModel, extra="forbid"):
    accent: Color | None = None
    page: Color | None = None
    card: Color | None = None
    text: Color | None = None

    def css(self, scheme: str) -> str:
        rules = {f"--{name}": color for name, color in self if color}
        rules["color-scheme"] = ("dark" if _is_dark(self.card) else "light") if self.card else scheme
        if self.accent:
            rules["--on-accent"] = "#fff" if _is_dark(self.accent) else "#000"
        if self.card or self.text:
            shares = {"--soft": 72, "--edge": 52, "--line": 13, "--well": 6}
            rules |= {name: f"color-mix(in srgb, var(--text) {share}%, var(--card))" for name, share in shares.items()}
        return ":root { " + " ".join(f"{name}: {value};" for name, value in rules.items()) + " }"


class _File(BaseModel, extra="forbid"):
    name: str = ""
    url: Annotated[str, Field(pattern=r"^(https?://|/)\S*$")] | None = None
    colors: _Colors | None = None
    dark_colors: _Colors | None = None


class Theme:
    """Read whole at the start, so that a mistake in it stops the gateway and not a visitor."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.assets = _assets_in(folder) if folder else {}
        given = _read_file(folder / "theme.toml") if folder and (folder / "theme.toml").exists() else _File()
        self.name, self.url = given.name, given.url
        if colors := _colors_css(given):
            self.assets[".colors.css"] = make_asset(colors.encode(), "text/css")

    @property
    def logo(self) -> str | None:
        return self._picture("logo")

    @property
    def icon(self) -> str | None:
        return self._picture("icon") or self._picture("favicon")

    @property
    def sheets(self) -> list[str]:
        return [self.file(name) for name in (".colors.css", "theme.css") if name in self.assets]

    def file(self, name: str) -> str:
        """The address of one of the folder's files."""
        if name not in self.assets:
            raise LookupError(f"the theme has no style sheet, script, picture or font named {name}")
        return link(f"{PREFIX}/theme/{quote(name)}?v={self.assets[name].version}")

    def _picture(self, stem: str) -> str | None:
        names = (name for end in _PICTURES for name in (stem + end, stem + end.upper(), stem.title() + end))
        return next((self.file(name) for name in names if name in self.assets), None)


def load_theme(setting: Path | None) -> Theme:
    if setting and not setting.is_dir():
        raise BadSetting(f"PASSOFF_THEME must be a folder, and {setting} is none.")
    folder = setting or DEFAULT_FOLDER
    return Theme(folder if folder.is_dir() else None)


def _assets_in(folder: Path) -> dict[str, Asset]:
    """Hidden files and those of other kinds, such as templates and catalogs, are never served."""
    found = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    found = {name: path for name, path in found.items() if path.suffix.lower() in _SERVED and "/." not in f"/{name}"}
    if sum(path.stat().st_size for path in found.values()) > _MOST_BYTES:
        raise BadSetting(f"The theme in {folder} has more than {_MOST_BYTES // MIB} MiB of files to serve.")
    return {
        name: make_asset(path.read_bytes(), _TYPES.get(path.suffix.lower(), "application/octet-stream"))
        for name, path in found.items()
    }


def _read_file(path: Path) -> _File:
    content = path.read_bytes()
    try:
        return _File.model_validate(tomllib.loads(content.decode(saved_encoding(content) or "utf-8")))
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))
        raise BadSetting(
            f"{path}: {key} is not right. The file takes name, url (an address), and under [colors] or [dark_colors] "
            'accent, page, card and text, each like "#0a7d5a".'
        ) from None
    except ValueError as error:
        raise BadSetting(f"{path} is not TOML: {error}") from None


def _colors_css(given: _File) -> str:
    """Colors that were chosen for a light page may be unreadable on a dark one, so alone they keep it light."""
    if not given.dark_colors:
        return given.colors.css("light") if given.colors else ""
    schemes = {"light": given.colors, "dark": given.dark_colors}
    return "\n".join(
        f"@media (prefers-color-scheme: {scheme}) {{ {colors.css(scheme)} }}"
        for scheme, colors in schemes.items()
        if colors
    )


def _is_dark(color: str) -> bool:
    """Whether white has more contrast on it than black, by WCAG's measure."""
    digits = color[1:] if len(color) == 7 else "".join(2 * digit for digit in color[1:])
    red, green, blue = (((value / 255 + 0.055) / 1.055) ** 2.4 for value in bytes.fromhex(digits))
    return bool(0.2126 * red + 0.7152 * green + 0.0722 * blue < 0.179)
