"""The gateway's start and stop, and Redis going away."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from passoff.model.settings import BadSetting, Settings
from passoff_gateway.auth.token import load_token
from tests.acceptance.gateway.site import BROWSER, FUNCTIONS, jobs, send
from tests.support.stack import wait_for


def test_without_redis_everything_is_503_until_it_is_back(stack):
    stack.up(FUNCTIONS)
    job = stack.run("anything")["id"]
    before = jobs(stack)
    stack.redis.kill()

    for reply in (send(stack, "name=x"), stack.http.get(f"/checkup/{job}"), stack.http.get("/readyz")):
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
    assert 'http-equiv="refresh"' in stack.http.get(f"/jobs/{job}", headers=BROWSER).text
    assert stack.http.get("/healthz").status_code == 200

    stack.redis.start()
    wait_for(lambda: stack.http.get("/readyz").status_code == 200)
    assert jobs(stack) == before
    assert stack.run("anything", a=1)["result"] == {"a": 1}


def test_a_browser_keeps_what_was_typed_when_the_store_is_full(stack):
    stack.up(FUNCTIONS)
    stack.redis.client.config_set("maxmemory", 1)
    reply = send(stack, "name=Grace", headers=BROWSER)
    assert reply.status_code == 503
    assert "retry-after" in reply.headers
    assert 'value="Grace"' in reply.text


def test_sigterm_answers_a_waiting_post_and_exits_cleanly(stack):
    stack.up(FUNCTIONS)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(send, stack, "gate=never", function="staged", headers={"Prefer": "wait=300"})
        wait_for(lambda: jobs(stack))
        assert stack.gateways[0].stop() == 0
        assert waiting.result().status_code == 202


def test_a_redis_that_could_lose_jobs_is_warned_about(stack):
    stack.redis.client.config_set("appendfsync", "everysec")
    gateway = stack.gateway()
    assert wait_for(lambda: "appendfsync" in gateway.output)


def test_racing_starts_agree_on_one_token_that_only_its_owner_can_read(tmp_path):
    settings = Settings(data=tmp_path / "new", token=None)
    with ThreadPoolExecutor(16) as pool:
        tokens = set(pool.map(load_token, [settings] * 16))
    assert [len(token) for token in tokens] == [64]
    assert [stat.S_IMODE(path.stat().st_mode) for path in settings.data.iterdir()] == [0o600]


def test_a_token_from_the_settings_is_not_written_down(tmp_path):
    assert load_token(Settings(data=tmp_path, token="given")) == "given"
    assert not list(tmp_path.iterdir())


def test_an_empty_token_file_stops_the_start(tmp_path):
    (tmp_path / "token").touch()
    with pytest.raises(BadSetting, match="empty"):
        load_token(Settings(data=tmp_path, token=None))
