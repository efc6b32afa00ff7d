import signal

import pytest

from passoff import function
from tests.support.stack import wait_for

USES_UTIL = """
    import util
    from passoff import function

    @function
    def {name}(form: dict):
        from util import WORD
        from . import util as same
        return [util.WORD, WORD, same is util]
"""


def test_two_folders_can_each_have_a_util(stack):
    for name in ("one", "two"):
        stack.write(name, f"WORD = {name!r}", "util.py")
        functions = stack.write(name, USES_UTIL.format(name=name))
    stack.up(functions)
    assert stack.run("one")["result"] == ["one", "one", True]
    assert stack.run("two")["result"] == ["two", "two", True]


def test_broken_handlers_are_reported_and_the_others_run(stack):
    stack.write("missing", "import os\nimport not_installed\n")
    stack.write("syntax", "x = 1\n\ndef (\n")
    stack.write("exits", "raise SystemExit(1)\n")
    stack.write("segfault", "import ctypes\nctypes.string_at(0)\n")
    stack.write("option", "from passoff import function\n\n@function(priority=12)\ndef option(form): ...\n")
    functions = stack.write("well", "from passoff import function\n@function\ndef well(form): return 1\n")
    worker = stack.up(functions)
    assert stack.run("well")["result"] == 1
    for report in [
        "missing/handler.py, line 2: ModuleNotFoundError",
        "syntax/handler.py, line 3: SyntaxError",
        "exits/handler.py, line 1: SystemExit",
        "Could not import segfault: the process crashed (SIGSEGV)",
        "option/handler.py, line 3: ValueError: option: priority=12",
    ]:
        assert report in worker.output


def test_sighup_reloads_an_edit(stack):
    source = "from passoff import function\n@function\ndef word(form): return {}\n"
    worker = stack.up(stack.write("word", source.format(1)))
    assert stack.run("word")["result"] == 1
    stack.write("word", source.format(2))
    worker.signal(signal.SIGHUP)
    wait_for(lambda: worker.output.count("Serving word") == 2)
    assert stack.run("word")["result"] == 2


def test_a_worker_never_takes_a_job_whose_function_it_lacks(stack):
    source = "from passoff import function\n@function(queue='mail')\ndef {0}(form): return '{0}'\n"
    other = stack.up(stack.write("other", source.format("other"), root="elsewhere"))
    other.stop()
    stack.worker(stack.write("ours", source.format("ours")))
    waiting = stack.post("other")
    assert stack.run("ours")["result"] == "ours"
    checkup = stack.checkup(waiting)
    assert (checkup["status"], checkup["position"]) == ("queued", 1)
    assert "no worker serves" in checkup["waiting"]
    other.start()
    assert stack.end(waiting)["result"] == "other"


def test_an_unknown_option_names_the_known_ones():
    with pytest.raises(TypeError, match=r"no option retry\. It takes .*retries"):
        function(retry=3)(lambda form, ctx: None)
