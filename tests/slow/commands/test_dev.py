import json
import os
import signal
import socket
import stat
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx
import pytest

from tests.support.dev import is_alive, passoff
from tests.support.stack import wait_for

PRIVATE = """
from passoff import Context, function

@function()
def secret(form: dict, ctx: Context) -> str:
    return "ran"
"""


def test_jobs_outlive_a_stop_and_no_process_does(app_folder, start_dev):
    dev = start_dev(app_folder)
    job_id = dev.http.post("/f/hello", data={"name": "Ada"}).raise_for_status().json()["id"]
    family = dev.process.children(recursive=True)
    dev.process.send_signal(signal.SIGINT)
    assert dev.process.wait(60) == 0
    assert len(family) >= 3
    assert not any(map(is_alive, family))
    assert "Traceback" not in dev.log.read_text()
    assert not (app_folder / ".passoff/dev.json").exists()

    dev = start_dev(app_folder)
    wait_for(lambda: dev.checkup(job_id)["status"] == "finished")
    wait_for(lambda: job_id.encode() in b"".join(map(Path.read_bytes, app_folder.glob(".passoff/history.db*"))))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a process with its parent")
def test_a_killed_dev_leaves_no_process_and_starts_again(app_folder, start_dev):
    dev = start_dev(app_folder)
    checkup = dev.run("hello", name="Ada")
    family = dev.process.children(recursive=True)
    dev.process.kill()
    wait_for(lambda: not any(map(is_alive, family)))
    assert start_dev(app_folder).checkup(checkup["id"]) == checkup


def test_a_new_theme_is_loaded_and_a_broken_one_changes_nothing(app_folder, start_dev):
    def page():
        with suppress(httpx.TransportError):
            return dev.http.get("/f/hello").text

    dev = start_dev(app_folder)
    (app_folder / "theme").mkdir()
    (app_folder / "theme/theme.toml").write_text('name = "Corner shop"')
    wait_for(lambda: "Corner shop" in (page() or ""))
    (app_folder / "theme/theme.toml").write_text("name = Corner")
    wait_for(lambda: "is not TOML" in dev.log.read_text())
    assert "Corner shop" in page()


def test_edited_and_new_handlers_are_loaded(app_folder, start_dev, tmp_path):
    dev = start_dev(app_folder)
    handler = app_folder / "functions/hello/handler.py"
    handler.write_text(handler.read_text().replace('"Hello", "Hola", "Bonjour"', '"Ciao"'))
    wait_for(lambda: dev.run("hello", name="Ada")["result"] == {"greetings": ["Ciao, Ada!"]})

    (tmp_path / "secret").mkdir()
    (tmp_path / "secret/handler.py").write_text(PRIVATE)
    (tmp_path / "secret").rename(app_folder / "functions/secret")
    wait_for(lambda: dev.http.post("/f/secret", json={}).status_code == 401)
    dev.http.headers["Authorization"] = f"Bearer {passoff(app_folder, 'token').stdout.strip()}"
    assert dev.run("secret", any="thing")["result"] == "ran"


def test_an_edit_to_the_apps_own_code_or_env_reloads(app_folder, start_dev):
    (app_folder / "shop").mkdir()
    files = {"shop/prices.py": "N = 1", "top.py": "N = 1", "functions/common.py": "N = 1", ".env": "N=1"}
    for name, text in files.items():
        (app_folder / name).write_text(text)
    (app_folder / "functions/hello/handler.py").write_text(
        "import os, common, top, shop.prices\nfrom passoff import function\n@function(public=True)\n"
        "def hello(form): return shop.prices.N + top.N + common.N + int(os.environ['N'])"
    )
    dev = start_dev(app_folder)
    for total, (name, text) in enumerate(files.items(), 5):
        (app_folder / name).write_text(text.replace("1", "2"))
        wait_for(lambda: dev.run("hello")["result"] == total, what=name)  # noqa: B023


def test_a_breakpoint_prompts_in_the_terminal(app_folder, start_dev):
    (app_folder / "functions/hello/handler.py").write_text(
        "from passoff import function\n@function(public=True)\n"
        "def hello(form):\n    found = []\n    breakpoint()\n    return found"
    )
    keyboard, terminal = os.openpty()
    dev = start_dev(app_folder, stdin=terminal)
    job = dev.http.post("/f/hello").json()["id"]
    wait_for(lambda: "(Pdb)" in dev.log.read_text())
    os.write(keyboard, b"found.append(6 * 7)\ncontinue\n")
    wait_for(lambda: dev.checkup(job)["result"] == [42])


@pytest.mark.parametrize("name", ["my data", "deep" * 40], ids=["spaced", "deep"])
def test_redis_is_private_and_dev_ends_with_it(app_folder, start_dev, name):
    data = app_folder / name
    dev = start_dev(app_folder, "--data", str(data))
    address = json.loads((data / "dev.json").read_text())
    assert address["url"] == dev.url
    redis_socket = Path(unquote(urlsplit(address["redis_url"]).path))
    assert redis_socket.is_socket()
    assert stat.S_IMODE(redis_socket.parent.stat().st_mode) == 0o700
    (redis,) = [child for child in dev.process.children() if child.name().startswith(("redis", "valkey"))]
    assert redis.net_connections("inet") == []

    second = passoff(app_folder, "dev", "--port", "0", "--data", str(data))
    assert second.returncode == 1
    assert f"already running at {dev.url}" in second.stderr

    family = dev.process.children(recursive=True)
    redis.kill()
    assert dev.process.wait(60) == 1
    assert "Redis was ended by signal 9" in dev.log.read_text()
    assert not any(map(is_alive, family))


def test_a_busy_port_is_named(app_folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = passoff(app_folder, "dev", "--port", str(port))
    assert refused.returncode == 1
    assert refused.stderr == f"Cannot listen on port {port}: Address already in use. Choose another with --port.\n"


@pytest.mark.parametrize(
    ("arguments", "env", "remedy"),
    [
        (["dev"], {"PATH": ""}, "Install one with: sudo apt-get install redis-server"),
        (["dev", "nowhere"], {}, "There is no functions folder at nowhere"),
        (["dev", "--data", "docker-compose.yml"], {}, "Choose a folder with --data"),
        (["dev"], {"PASSOFF_LEASE": "soon"}, "PASSOFF_LEASE must be a number of seconds"),
    ],
    ids=["no redis", "no functions", "data is a file", "bad setting"],
)
def test_a_start_that_cannot_work_says_why(app_folder, arguments, env, remedy):
    refused = passoff(app_folder, *arguments, **env)
    assert refused.returncode == 1
    assert remedy in refused.stderr
    assert "Traceback" not in refused.stderr
