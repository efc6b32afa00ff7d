"""A function that has gone, and one that is only broken."""

import shutil
import signal
import subprocess

from tests.support.stack import RedisServer, Stack, free_port, wait_for

SOURCE = "from passoff import function\n" + "@function\ndef {}(form): return 1\n"


def test_waiting_jobs_end_when_their_function_is_removed_but_not_when_it_is_broken():
    with Stack(PASSOFF_LEASE="1") as stack:
        for name in ("deleted", "renamed", "broken"):
            functions = stack.write(name, SOURCE.format(name))
        worker = stack.up(functions, "--role", "sole")
        stack.worker(stack.write("remote", SOURCE.format("remote"), root="elsewhere")).stop()
        jobs = {name: stack.post(name, {"delay": 1000}) for name in ("deleted", "renamed", "broken", "remote")}

        shutil.rmtree(functions / "deleted")
        stack.write("renamed", SOURCE.format("new_name"))
        stack.write("broken", "def (")
        worker.signal(signal.SIGHUP)
        for name in ("deleted", "renamed"):
            assert "has been removed" in stack.end(jobs[name])["error"]["message"]
            assert stack.http.post(f"/f/{name}").status_code == 404
        stack.http.post(f"/jobs/{jobs['deleted']}/retry").raise_for_status()
        assert "has been removed" in stack.end(jobs["deleted"])["error"]["message"]
        assert [stack.checkup(jobs[name])["status"] for name in ("broken", "remote")] == ["scheduled"] * 2


def test_outside_docker_a_folder_with_requirements_runs_or_says_what_to_install(stack):
    stack.write("needy", "import not_installed")
    stack.write(
        "content", "import os\nfrom passoff import function\n@function\ndef content(form): return os.environ['WORD']"
    )
    stack.write("content", "WORD=own", ".env")
    stack.write("rival", SOURCE.format("rival"))
    stack.write("rival", "WORD=other", ".env")
    for name in ("needy", "content", "rival"):
        functions = stack.write(name, "", "requirements.txt")
    worker = stack.up(functions)
    assert f"-m pip install -r {functions}/needy/requirements.txt" in worker.output
    assert "Could not import rival. Another folder's .env gives WORD" in worker.output
    assert stack.run("content")["result"] == "own"
    assert wait_for(lambda: "Serving no function" in stack.worker(functions, "--role", "shared").output)


def test_redis_can_be_reached_over_tls_with_a_password(stack, tmp_path):
    key, cert, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([*make.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    tls = ["--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"]
    server = RedisServer(tmp_path, *tls)
    try:
        server.client.config_set("requirepass", "p@ss")
        stack.env["PASSOFF_REDIS_URL"] = f"rediss://:p%40ss@localhost:{port}?ssl_ca_certs={cert}"
        stack.up()
        assert stack.run("squares")["result"] == [0, 1, 4, 9, 16]
    finally:
        server.kill()
