"""Posts and checkups a second, under wrk with 32 connections."""

import json
import re
import subprocess

from benchmarks.rig import FUNCTIONS, fresh, plain_gateway
from tests.support.stack import TOKEN

FORM = {"name": "Ada Lovelace", "email": "ada@example.com", "items": ["lamp", "desk"]}
REPORT = 'done = function(summary, latency) print("p99 " .. latency:percentile(99)) end\n'
POST = f"""
wrk.method, wrk.body = "POST", '{json.dumps(FORM)}'
wrk.headers["Content-Type"], wrk.headers["Authorization"] = "application/json", "Bearer {TOKEN}"
"""
IN_TURN = """
request = function() n = n + 1 return wrk.format(nil, paths[n % #paths + 1]) end
"""


def wrk(stack, url, lua="", seconds=5):
    (lua_file := stack.folder / "wrk.lua").write_text(lua + REPORT)
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", lua_file, url]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in output and "Socket errors" not in output, output
    return {
        "a second": float(re.search(r"Requests/sec: *(\S+)", output)[1]),
        "p99 ms": float(re.search(r"p99 (\S+)", output)[1]) / 1000,
    }


def _passoff(stack):
    """With no worker left running, as the plain gateway has none."""
    stack.up(FUNCTIONS).stop()
    return stack.url


def _posts(start):
    with fresh() as stack:
        return wrk(stack, f"{start(stack)}/f/empty", POST)


def _checkups(start):
    with fresh() as stack:
        url = start(stack)
        jobs = [stack.http.post(f"{url}/f/empty", json=FORM).json()["id"] for _ in range(200)]
        paths = ", ".join(f'"/checkup/{job}"' for job in jobs)
        return wrk(stack, url, f"paths, n = {{{paths}}}, 0" + IN_TURN)


BENCHMARKS = {
    "posts": {"Passoff": lambda: _posts(_passoff), "Starlette + RQ": lambda: _posts(plain_gateway)},
    "checkups": {"Passoff": lambda: _checkups(_passoff), "Starlette + RQ": lambda: _checkups(plain_gateway)},
}
