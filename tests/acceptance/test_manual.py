"""The manual's examples run as they are written, and its links lead somewhere."""

import re

import pytest

from passoff.model.settings import Settings
from passoff_gateway.pages.views import load_pages
from tests.support.manual import Manual, signed
from tests.support.stack import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
APPS_OF_THEIR_OWN = {"existing-app.md", "django.md", "fastapi.md"}
MANUAL = Manual([page.read_text() for page in PAGES if page.name not in APPS_OF_THEIR_OWN])


@pytest.fixture(scope="module")
def app():
    with MANUAL.app() as stack:
        yield stack


def test_every_handler_runs(app):
    MANUAL.run_handlers(app)


@pytest.mark.parametrize("wrong", [{"secret": "whsec_other"}, {"age": 400}])
def test_the_webhook_refuses_a_wrong_or_an_old_signature(app, wrong):
    job = app.http.post("/f/stripe_event", **signed('{"id": "evt_2", "type": "x"}', **wrong)).json()["id"]
    assert app.end(job)["error"] == {"message": "The signature is wrong."}


def test_the_themes_examples_load(tmp_path):
    (tmp_path / "locales").mkdir()
    (tmp_path / "banner.png").touch()
    (tmp_path / "theme.toml").write_text(MANUAL.blocks("toml")[0])
    (tmp_path / "locales/de.po").write_text(MANUAL.blocks("po")[0])
    for base in (block for block in MANUAL.blocks("html") if "{% block" in block):
        (tmp_path / "base.html").write_text(base)
        pages = load_pages(Settings(theme=tmp_path, language="de"))
        assert "Bäckerei Müller" in pages.index([]).body.decode()
    assert pages.languages.default.gettext("Submit") == "Jetzt bestellen"


def test_the_unit_tests_pass(app):
    MANUAL.run_unit_tests(app)


def test_the_client_and_rq_examples_print_a_result(app, capsys):
    MANUAL.run_programs(app)
    assert capsys.readouterr().out.count("'user_id'") == 2


def test_the_tutorials_commands_print_what_it_says(app):
    MANUAL.run_tutorial(app)


def test_the_curl_examples_make_jobs(app):
    MANUAL.run_curl(app)


def test_the_files_of_one_post_exist_and_are_at_most_15():
    files = re.findall(r"^\| \d+ \| `(.*?)`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert 0 < len(files) <= 15
    assert [name for name in files if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
