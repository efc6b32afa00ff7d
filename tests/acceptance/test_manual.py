"""The manual's examples run as they are written, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.stack import ROOT, TOKEN, Stack

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
ADDRESS = "http://127.0.0.1:8000"

POSTS = {
    "greet": ({"json": {"names": ["Ada"]}}, ["Invited Ada"]),
    "lengths": ({"json": {"words": ["one", "three"]}}, 8),
    "morning_report": ({}, None),
    "resize": ({"json": {"names": ["a", "b"]}}, 2),
    "shout": ({"files": {"page": b"quiet"}}, "/jobs/ID/files/loud.txt"),
    "welcome": ({"data": {"email": "ada@example.com"}}, "Ready for ada@example.com"),
}
RUN_BY_THE_TUTORIAL = {"order"}


def blocks(language):
    return [
        block for page in PAGES for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    ]


FILES = {found[1]: block for block in blocks("python") if (found := re.match(r"# (\S+\.py)\n", block))}


@pytest.fixture(scope="module")
def app():
    with Stack(STAND_IN_SECONDS="0") as stack:
        for name, source in FILES.items():
            (stack.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (stack.folder / name).write_text(source)
        (stack.folder / "functions/signup").symlink_to(ROOT / "functions/signup")
        stack.up(stack.folder / "functions")
        stack.env |= {"PASSOFF_URL": stack.url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        yield stack


def shell(app, command):
    options = {"cwd": app.folder, "env": app.env, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command.replace(ADDRESS, app.url), shell=True, **options).stdout


def test_every_handler_runs(app):
    assert {name.split("/")[1] for name in FILES if "/" in name} == POSTS.keys() | RUN_BY_THE_TUTORIAL
    jobs = {name: app.http.post(f"/f/{name}", **request).json()["id"] for name, (request, _) in POSTS.items()}
    for name, job in jobs.items():
        done, expected = app.end(job), POSTS[name][1]
        expected = expected.replace("ID", job) if isinstance(expected, str) else expected
        assert (done["status"], done["result"]) == ("finished", expected), name


def test_the_unit_test_passes(app):
    assert "1 passed" in shell(app, "python -m pytest -q test_greet.py")


def test_the_client_and_rq_examples_print_a_result(app, capsys):
    for example in [block for block in blocks("python") if block not in FILES.values()]:
        exec(example.replace(ADDRESS, app.url), {"token": TOKEN, "redis_url": app.redis.url})
    assert capsys.readouterr().out.count("'user_id'") == 2


def test_the_files_of_one_post_exist_and_are_at_most_15():
    files = re.findall(r"^\| \d+ \| `(.*?)`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert 0 < len(files) <= 15
    assert [name for name in files if not (ROOT / name).exists()] == []


def test_the_tutorials_commands_print_what_it_says(app):
    exchanges = [exchange for block in blocks("console") for exchange in re.findall(r"\$ (.*)\n(.*)\n", block)]
    assert exchanges
    for command, shown in exchanges:
        assert re.search(".*".join(re.escape(part.strip()) for part in shown.split("…")), shell(app, command), re.S)


def test_the_curl_examples_make_jobs(app):
    commands = [line for block in blocks("sh") for line in block.splitlines() if re.match(r"curl .*/f/(?!hello)", line)]
    assert commands
    for command in commands:
        assert '"status":"queued"' in shell(app, command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
