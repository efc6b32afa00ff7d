"""The scaler, in an app made by `passoff init`. The tests share one running app, and the last one takes it down."""

import io
import json
import shutil
import struct
import textwrap
import time
from collections import Counter

import pytest

from passoff_infra.cli.new_app import create_app
from tests.slow.containers.engine import containers, docker
from tests.slow.containers.pictures import png
from tests.support.stack import EXAMPLES, wait_for

pytestmark = containers("new app")

WORK = """
    import os, socket, time
    import common, six
    from passoff import function
    {prelude}
    def step(ctx, n, seconds):
        ctx.log.info("ran %d", n)
        time.sleep(seconds)

    @function(replicas=(0, 3), slots=2, memory="256m")
    def {name}(form: dict, ctx):
        if form.get("hog"):
            ctx.step("Hogging", lambda: len(b"x" * 400_000_000))
        for n in range(form.get("steps", 0)):
            ctx.step(f"Step {{n}}", step, ctx, n, form["seconds"])
        return {{"six": six.__version__, "edit": {edit}, "word": os.environ.get("WORD"), "host": socket.gethostname()}}
"""


def write(app, name, edit=1, prelude=""):
    (app.functions / name).mkdir(exist_ok=True)
    (app.functions / name / "handler.py").write_text(
        textwrap.dedent(WORK).format(name=name, edit=edit, prelude=prelude)
    )


def settled(app, folder):
    """Built, tried and scaled to zero."""
    image = app.image(folder)
    return image.get("state") == "ready" and not image["building"] and not image["containers"]


def repeats(app, job):
    lines = [line["text"] for line in app.http.get(f"/jobs/{job}/log").json()["log"] if line["level"] == "INFO"]
    return len(lines) - len(set(lines))


@pytest.fixture(scope="module")
def app(build_app, tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    create_app(folder)
    (folder / "functions/hello/.env").write_text("SECRET=1\n")
    (folder / "functions/hello/handler.py").chmod(0o600)
    (folder / "functions/common.py").write_text('"""A loose module, which every image needs."""')
    (folder / "theme/locales").mkdir(parents=True)
    (folder / "theme/theme.toml").write_text('name = "Bäckerei"\n[colors]\naccent = "#a33"')
    (folder / "theme/locales/en.po").write_text('msgid "Forms"\nmsgstr "Orders"')
    (folder / "theme/logo.png").write_bytes(png(4, 4))
    (folder / "theme/logo.png").chmod(0o600)
    with build_app(folder) as app:
        app.functions = functions = folder / "functions"
        app.up(scaler=True, PASSOFF_IDLE="3", PASSOFF_LEASE="5")
        # Dropping the folders in is the whole deployment.
        shutil.copytree(EXAMPLES / "thumbnails", functions / "thumbnails")
        for name in ("work", "zcustom"):
            (functions / name).mkdir()
        (functions / "work/requirements.txt").write_text("six==1.16.0\n")
        (functions / "work/.env").write_text("\ufeffWORD='s3cret $HOME'\r\n")
        (functions / "work/.env").chmod(0o600)
        (functions / "zcustom/Dockerfile").write_text(
            f"FROM {app.python_image}\nRUN python3 -m venv /own && /own/bin/pip install six==1.17.0\n"
            "ENV PATH=/own/bin:$PATH\n"
        )
        write(app, "work")
        write(app, "zcustom")
        wait_for(lambda: all(settled(app, name) for name in ("thumbnails", "work", "zcustom")), timeout=400)
        yield app


def test_a_new_app_runs_outside_the_checkout_and_keeps_its_secrets(app):
    assert app.ended(app.post("hello", name="Ada"))["result"]["greetings"][0] == "Hello, Ada!"
    assert "0" not in [app.exec(service, "id", "-u").strip() for service in ("redis", "gateway", "worker")]
    published = [
        (container["Config"]["Labels"]["com.docker.compose.service"], binding["HostIp"])
        for container in app.containers()
        for bindings in container["NetworkSettings"]["Ports"].values()
        for binding in bindings or []
    ]
    assert published == [("gateway", "127.0.0.1")]
    assert app.exec("worker", "ls", "-A", "functions/hello").split() == ["handler.py"]
    assert app.token in app.exec("gateway", "cat", "/data/token")
    assert app.token not in app.exec("worker", "sh", "-c", "env; find /data /files -type f -exec cat {} +")


def test_its_theme_reaches_the_gateway(app):
    assert "<title>Orders · Bäckerei</title>" in app.http.get("/", headers={"Accept": "text/html"}).text
    assert app.http.get("/_passoff/theme/logo.png").content == png(4, 4)


def test_a_cold_function_wakes_for_a_post_and_goes_back_to_zero(app):
    wait_for(lambda: not app.function_containers("thumbnails"))
    assert app.http.get("/f/thumbnails").status_code == 200
    posted = app.http.post("/f/thumbnails", files={"image": ("a.png", png(600, 300))}).json()
    assert posted["waiting"] == "A worker is starting."
    result = app.ended(posted["id"])["result"]
    assert list(result) == ["64", "256", "1024"]
    assert [struct.unpack(">II", app.http.get(path).content[16:24]) for path in result.values()] == [
        (64, 32),
        (256, 128),
        (600, 300),
    ]
    junk = app.http.post("/f/thumbnails", files={"image": io.BytesIO(b"junk")}).json()["id"]
    assert "not a whole" in app.ended(junk)["error"]["message"]
    wait_for(lambda: not app.function_containers("thumbnails"))
    assert app.exec("worker", "python3", "-c", "import importlib.util as u; print(u.find_spec('PIL'))") == "None\n"


def test_two_versions_of_one_library_run_each_in_a_sandbox(app):
    busy = app.post("work", steps=1, seconds=4)
    wait_for(lambda: app.checkup(busy)["status"] == "started")
    (container,) = json.loads(docker("inspect", *app.function_containers("work")))
    host, config = container["HostConfig"], container["Config"]
    assert (config["User"], host["CapDrop"], host["ReadonlyRootfs"]) == ("10001:10001", ["ALL"], True)
    assert (host["Memory"], host["CpuQuota"], host["PidsLimit"], [*host["Tmpfs"]]) == (2**28, 100_000, 360, ["/tmp"])
    assert [mount["Destination"] for mount in container["Mounts"]] == ["/files"]
    assert app.token not in str(container)
    assert ".env" not in docker("exec", container["Id"], "ls", "-A", "functions/work")
    assert "s3cret" not in docker("inspect", container["Image"])
    sockets = [each for each in app.containers() if "docker.sock" in str(each["Mounts"])]
    assert [(each["Id"], each["NetworkSettings"]["Ports"]) for each in sockets] == [
        (app.containers("scaler")[0]["Id"], {})
    ]

    results = [app.ended(job)["result"] for job in (busy, app.post("zcustom"))]
    assert [(result["six"], result["word"]) for result in results] == [("1.16.0", "s3cret $HOME"), ("1.17.0", None)]


def test_a_container_is_up_before_a_delayed_job_is_due(app):
    wait_for(lambda: not app.function_containers("zcustom"))
    job = app.post("zcustom", {"delay": 14})
    wait_for(lambda: app.function_containers("zcustom"))
    assert app.http.post(f"/jobs/{job}/cancel").json()["attempt"] == 1
    assert app.http.get(f"/jobs/{job}/log").json()["log"][0]["attempt"] == 0, "it had not started"


def test_a_trickle_of_quick_jobs_keeps_one_container(app):
    hosts = set()
    for _ in range(12):
        hosts.add(app.ended(app.post("work"))["result"]["host"])
        time.sleep(0.6)
    assert len(hosts) == 1
    wait_for(lambda: not app.function_containers("work"))


def test_a_burst_scales_to_the_maximum_and_back_though_the_scaler_is_killed(app):
    jobs = [app.post("work", steps=20 if n % 6 == 0 else 4, seconds=0.5) for n in range(18)]
    wait_for(lambda: len(app.function_containers("work")) == 3)
    before, scaler = app.function_containers("work"), app.containers("scaler")[0]["Id"]
    docker("kill", scaler)
    docker("start", scaler)

    seen, counts = set(), []
    while running := app.function_containers("work"):
        seen |= set(running)
        counts.append(len(running))
        time.sleep(0.2)
    assert seen == set(before), "the containers were adopted"
    assert counts == sorted(counts, reverse=True)
    assert Counter((app.checkup(job)["status"], repeats(app, job)) for job in jobs) == {("finished", 0): 18}


def test_a_job_that_passes_its_memory_limit_fails_with_that_cause(app):
    job = app.ended(app.post("work", hog=True))["id"]
    assert "too much memory" in app.http.get(f"/jobs/{job}/log").json()["traceback"]
    assert app.ended(app.post("work"))["status"] == "finished"


def test_an_edit_rolls_over_and_a_broken_one_leaves_the_last_good_image_serving(app):
    job = app.post("work", steps=10_000, seconds=0.3)
    wait_for(lambda: app.checkup(job)["current_step"])
    (old,) = app.function_containers("work")
    write(app, "work", edit=2)
    wait_for(lambda: old not in app.function_containers("work") and app.checkup(job)["attempt"] == 2, timeout=120)
    assert (app.checkup(job)["status"], repeats(app, job)) == ("started", 0)
    app.http.post(f"/jobs/{job}/cancel")

    requirements = app.functions / "work/requirements.txt"
    requirements.write_text("/no/such.whl\n")
    wait_for(lambda: app.image("work")["problem"], timeout=120)
    assert "The build failed" in app.exec("gateway", "passoff", "status")
    assert app.ended(app.post("work"))["result"]["edit"] == 2

    # This one imports in the scaler's check, which has no memory limit, and dies in a worker.
    write(app, "work", edit=3, prelude="BALLAST = b'x' * 300_000_000")
    requirements.write_text("six==1.16.0\n")
    wait_for(lambda: "keeps stopping. It ran out of memory" in (app.image("work")["problem"] or ""), timeout=120)
    assert app.ended(app.post("work"))["result"]["edit"] == 2


def test_a_pruned_image_is_rebuilt_and_a_removed_functions_containers_go_and_its_jobs_end(app):
    waiting = app.post("zcustom", {"delay": 1000})
    wait_for(lambda: settled(app, "zcustom"))
    docker("rmi", "--no-prune", "--force", docker("images", "--quiet", f"{app.project}-fn-zcustom:good").strip())
    assert app.ended(app.post("zcustom"))["status"] == "finished"
    shutil.rmtree(app.functions / "zcustom")
    assert "has been removed" in app.ended(waiting)["error"]["message"]
    assert (app.function_containers("zcustom"), app.http.post("/f/zcustom").status_code) == ([], 404)


def test_down_leaves_no_container_and_leaves_another_app_alone(app, build_app):
    """The other app has a thumbnails folder too."""
    busy = app.post("work", steps=10_000, seconds=1)
    twin = shutil.copytree(
        app.functions.parent, app.functions.parent.with_name("twin"), ignore=shutil.ignore_patterns("work")
    )
    with build_app(twin, "redis", "gateway", "scaler") as other:
        other.up(workers=0, scaler=True, PASSOFF_IDLE="1000")
        wait_for(lambda: other.image("thumbnails").get("state") == "ready", timeout=200)
        for each in (app, other):
            job = each.http.post("/f/thumbnails", files={"image": png(20, 20)}).json()["id"]
            assert each.ended(job)["status"] == "finished"
        theirs = other.function_containers()
        assert (app.checkup(busy)["status"], repeats(app, busy)) == ("started", 0)

        app("down")
        assert docker("ps", "--all", "--quiet", f"--filter=label=passoff.app={app.project}") == ""
        assert other.function_containers() == theirs != []
