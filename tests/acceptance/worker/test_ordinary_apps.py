"""An app's code is imported and run as in any Python program."""

import pickle
import subprocess
import sys

import pytest

from tests.support.stack import Stack

HEAD = "from passoff import function\n"
TWINS = ("left", "right")

FILES = {
    ".env": "GREETING='Hello from .env'\nexport SHADOWED=file\n",
    "shop/__init__.py": "",
    "shop/prices.py": "VAT = 25",
    "src/billing/__init__.py": "CURRENCY = 'NOK'",
    "functions/common.py": "from shop.prices import VAT\nWORD = f'common {VAT}'",
    "functions/root/handler.py": HEAD
    + """
import os, billing, common
from functions import common as by_package

@function
def root(form): return [common.WORD, by_package.WORD, billing.CURRENCY, os.environ["GREETING"], os.environ["SHADOWED"]]
""",
    "functions/typed/handler.py": """
from __future__ import annotations
from typing import TYPE_CHECKING
from pydantic import BaseModel
from passoff import function
if TYPE_CHECKING:
    from decimal import Decimal
    from passoff import Context

def double(n: int) -> Decimal | int: return 2 * n

@function
def typed(form: Number, ctx: Context) -> Decimal | int: return ctx.step("Doubling", double, form.n)

class Number(BaseModel):
    n: int
""",
    "functions/dynamic/helper.py": "class Model:\n    def __init__(self): self.weight = 3",
    "functions/dynamic/app/services/deep.py": "from app.services import sibling\nWORD = 'deep ' + sibling.WORD",
    "functions/dynamic/app/services/sibling.py": "WORD = 'sibling'",
    "functions/dynamic/email.py": "from email.utils import parseaddr\ndef send(to): return parseaddr(to)[1]",
    "functions/dynamic/statistics.py": "OWN = True",
    "functions/dynamic/handler.py": HEAD
    + """
import importlib, pickle, statistics
import email, helper
from app.services.deep import WORD

@function
def dynamic(form):
    saved = pickle.loads(bytes.fromhex(form["pickled"]))
    return {
        "same": importlib.import_module("helper") is helper,
        "unpickled": [type(saved) is helper.Model, saved.weight, pickle.loads(pickle.dumps(saved)).weight],
        "deep": [WORD, importlib.import_module("app.services.deep").WORD],
        "own": [email.send("Ada <ada@example.com>"), statistics.OWN],
    }
""",
    **{f"functions/{name}/util.py": f"class Thing:\n    word = {name!r}" for name in ("left", "right")},
    **{f"functions/{name}/kit/data.txt": name for name in ("left", "right")},
    **{f"functions/{name}/kit/{file}.py": "LARGEST = 1" for name in TWINS for file in ("__init__", "sizes")},
    **{
        f"functions/{name}/handler.py": HEAD
        + f"""
import importlib, pickle, pkgutil, statistics
from importlib import resources
from unittest import mock
from kit import sizes

@function
def {name}(form):
    by_name = pickle.loads(b"cutil\\nThing\\n.").word, importlib.import_module("util").Thing.word
    with mock.patch("kit.sizes.LARGEST", 9):
        patched = sizes.LARGEST
    data = resources.files("kit").joinpath("data.txt").read_text(), pkgutil.get_data("kit", "data.txt").decode()
    return [*by_name, *data, statistics.mean([1, 3]), patched, sizes.LARGEST]
"""
        for name in ("left", "right")
    },
    "functions/jinja2/__init__.py": "",
    "functions/jinja2/handler.py": HEAD
    + """
import gettext, jinja2
gettext.install("shop")

@function
def named_like_a_library(form): return jinja2.Template(_("{{ 6 * 7 }}")).render()
""",
    "functions/stranger/handler.py": HEAD + "@function\ndef stranger(form):\n    import helper",
    "functions/configures/handler.py": HEAD
    + """
import logging.config
logging.config.dictConfig({"version": 1, "root": {"handlers": [], "level": "INFO"}})

@function
def configures(form): raise ValueError("seen by the operator")
""",
    "functions/talks/handler.py": HEAD
    + """
import asyncio, logging, sys
from pydantic import BaseModel, SecretStr

logging.getLogger("apart").propagate = False

class Login(BaseModel):
    name: str
    password: SecretStr

def talk(form):
    print("printed", form.name, end="")
    print("", form.password.get_secret_value())
    print("to stderr", file=sys.stderr)
    logging.getLogger("myapp").info("logged %s", form.name)
    logging.getLogger("apart").error("kept apart")
    logging.getLogger("myapp").debug("too fine")
    logging.getLogger(__name__).warning("own")

@function
def talks(form: Login, ctx):
    ctx.step("Talking", talk, form)
    print("no line break", end="")

@function
async def async_talks(form: Login, ctx):
    await asyncio.sleep(0.05)
    await ctx.step("Talking", talk, form)
    print("no line break", end="")
""",
    "functions/process/handler.py": HEAD
    + """
import os, signal, time

@function(isolate=True)
def alarm(form):
    def ring(*_): raise TimeoutError
    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        time.sleep(60)
    except TimeoutError:
        return "rang"

@function
def moves(form, ctx):
    os.chdir("/")
    return ctx.save("moved.txt", b"moved")

@function
def stays(form, ctx): return ctx.save("stayed.txt", b"stayed")
""",
    "functions/later/handler.py": """
from pydantic import BaseModel
from passoff import function

@function
def later(form: Below, ctx: NotImported) -> Below: return ctx.step("Copying", copy, form)

def copy(form: Below) -> Below: return form

class Below(BaseModel):
    n: int
"""
    * (sys.version_info >= (3, 14)),
}


@pytest.fixture(scope="module")
def app():
    with Stack(SHADOWED="shell", PASSOFF_DATA="data") as stack:
        for name, source in FILES.items():
            (stack.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (stack.folder / name).write_text(source)
        stack.up("functions", "--processes", 1)
        stack.env["PASSOFF_DATA"] = str(stack.folder / "data")
        yield stack


def test_the_apps_root_its_loose_modules_and_its_env_are_there(app):
    assert app.run("root")["result"] == ["common 25", "common 25", "NOK", "Hello from .env", "shell"]


def test_names_imported_only_for_type_checking_are_not_needed(app):
    assert app.run("typed", n=4)["result"] == 8
    assert app.http.post("/f/typed", json={"n": "four"}).status_code == 422


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_a_model_may_be_defined_below_its_handler(app):
    assert app.run("later", n="4")["result"] == {"n": 4}


def test_a_folders_modules_are_found_in_every_usual_way(app, monkeypatch):
    monkeypatch.syspath_prepend(app.folder / "functions/dynamic")
    pickled = pickle.dumps(__import__("helper").Model())
    del sys.modules["helper"]
    assert app.run("dynamic", pickled=pickled.hex())["result"] == {
        "same": True,
        "unpickled": [True, 3, 3],
        "deep": ["deep sibling"] * 2,
        "own": ["ada@example.com", True],
    }


def test_a_name_that_two_folders_have_means_the_callers_own(app):
    for name in ("left", "right", "left"):
        assert app.run(name)["result"] == [name] * 4 + [2, 9, 1]


def test_a_unit_test_imports_handlers_as_the_worker_does(app):
    script = "from passoff.testing import load, run\nfor n in 'left', 'right':\n"
    script += "    print(run(getattr(load(f'functions/{n}'), n)).result[0])"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=app.folder).split() == [b"left", b"right"]


def test_env_can_add_to_the_path(stack):
    stack.write("", "WORD = 'found'", "booking.py", root="apps")
    (stack.folder / ".env").write_text("PYTHONPATH=apps")
    del stack.env["PYTHONPATH"]
    stack.up(stack.write("word", HEAD + "import booking\n@function\ndef word(form): return booking.WORD"))
    assert stack.run("word")["result"] == "found"


def test_a_folder_does_not_hide_a_library_and_sees_new_builtins(app):
    assert app.run("named_like_a_library")["result"] == "42"


def test_one_folder_cannot_lean_on_anothers_modules(app):
    app.run("dynamic", pickled="")
    assert "No module named 'helper'" in app.cause(app.run("stranger"))


def test_dict_config_does_not_silence_the_worker(app):
    app.run("configures")
    assert "Serving " in app.workers[0].output
    assert "ValueError: seen by the operator" in app.workers[0].output


@pytest.mark.parametrize("name", ["talks", "async_talks"])
def test_each_jobs_log_has_its_own_prints_and_log_lines_and_no_secret(app, name):
    jobs = {app.post(name, name=f"n{n}", password="hunter2-hunter2"): f"n{n}" for n in range(10)}
    for job, who in jobs.items():
        assert app.end(job)["status"] == "finished"
        assert [(line["level"], line["text"]) for line in app.log(job)] == [
            ("INFO", f"printed {who} **********"),
            ("INFO", "to stderr"),
            ("INFO", f"myapp: logged {who}"),
            ("ERROR", "apart: kept apart"),
            ("WARNING", "talks.handler: own"),
            ("INFO", "no line break"),
        ]


def test_an_isolated_job_can_handle_signals(app):
    assert app.run("alarm")["result"] == "rang"


def test_chdir_moves_none_of_passoffs_paths(app):
    assert [app.http.get(app.run(name)["result"]).text for name in ("moves", "stays")] == ["moved", "stayed"]
