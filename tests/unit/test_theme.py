"""The `theme/` folder."""

import pytest

from passoff.model.settings import BadSetting
from passoff_gateway.language import Languages
from passoff_gateway.pages.theme import load_theme
from passoff_gateway.pages.views import Pages

OWN_BASE = """<html lang="{{ language.tag }}">{% include "head.html" %}{% block head %}{% endblock %}
<img src="{{ theme.file('art/top.png') }}">{% include "menu.html" %}<main>{% block main %}{% endblock %}</main>"""


def themed(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    theme = load_theme(folder)
    return theme, Pages(theme, Languages("en")).index([]).body.decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_name_is_text_however_the_file_was_saved(tmp_path, encoding):
    _, page = themed(tmp_path, {"theme.toml": 'name = "Bäckerei Müller & <Söhne>"\r\n'.encode(encoding)})
    assert "<title>Forms · Bäckerei Müller &amp; &lt;Söhne&gt;</title>" in page


@pytest.mark.parametrize(("accent", "on_it"), [("#fd0", "#000"), ("#0a3d62", "#fff")])
def test_a_buttons_words_can_be_read_on_any_accent(tmp_path, accent, on_it):
    theme, _ = themed(tmp_path, {"theme.toml": f'[colors]\naccent = "{accent}"'})
    assert f"color-scheme: light; --on-accent: {on_it};" in theme.assets[".colors.css"].content.decode()


def test_a_whole_base_template_and_only_files_for_browsers_are_served(tmp_path):
    files = {
        "base.html": OWN_BASE,
        "menu.html": "<nav>Menu</nav>",
        "art/top.png": "",
        ".git/a.png": "",
        "notes.txt": "",
    }
    theme, page = themed(tmp_path, files)
    assert [*theme.assets] == ["art/top.png"]
    assert "/_passoff/theme/art/top.png?v=" in page and "<nav>Menu</nav>" in page and "<h1>Forms</h1>" in page


def test_a_base_template_may_build_on_ours(tmp_path):
    _, page = themed(
        tmp_path, {"base.html": '{% extends "passoff/base.html" %}{% block footer %}Imprint{% endblock %}'}
    )
    assert "Imprint" in page and "<h1>Forms</h1>" in page


def test_what_the_policy_would_block_is_logged(tmp_path, caplog):
    themed(tmp_path, {"base.html": "<style></style>{% block head %}{% endblock %}{% block main %}{% endblock %}"})
    assert "inline styles" in caplog.text


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"theme.toml": '[colors]\naccent = "red; } body { display: none"'}, "colors.accent is not right"),
        ({"theme.toml": 'title = "Shop"'}, "title is not right"),
        ({"theme.toml": "name = Shop"}, "not TOML.*line 1"),
        ({"base.html": "{% block head %}{% endblock %}"}, "needs {% block main %}"),
        ({"base.html": "\n{% block %}"}, "base.html:2"),
        ({"base.html": OWN_BASE}, "named art/top.png"),
    ],
)
def test_a_mistake_is_named_at_the_start(tmp_path, files, cause):
    with pytest.raises(BadSetting, match=cause):
        themed(tmp_path, files)


def test_a_folder_that_was_asked_for_must_exist(tmp_path):
    with pytest.raises(BadSetting, match="PASSOFF_THEME"):
        load_theme(tmp_path / "none")
