from uuid import UUID

import pytest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Mount
from starlette.testclient import TestClient

import passoff_gateway

HANDLER = "from passoff import function\n@function\ndef whose(form, ctx): return ctx.owner"


def test_what_identify_may_return_or_raise(stack, monkeypatch):
    stack.worker(stack.write("whose", HANDLER))
    for name, value in stack.env.items():
        monkeypatch.setenv(name, value)

    async def identify(request):
        if isinstance(user, Exception):
            raise user
        return user

    def post():
        return http.post("/a/b/f/whose", headers={"Prefer": "wait=30"})

    gateway = passoff_gateway.asgi(identify, functions=["whose"])
    with TestClient(Starlette(routes=[Mount("/a", routes=[Mount("/b", gateway)])]), follow_redirects=False) as http:
        for user in (0, "ada", UUID(int=1)):
            assert post().json()["result"] == str(user)
        assert [each["url"] for each in http.get("/a/b/").json()["functions"]] == ["/a/b/f/whose"]
        for user in (None, False, ""):
            assert post().status_code == 401, user
        for user in (True, object()):
            with pytest.raises(TypeError, match=f"not a {type(user).__name__}"):
                post()
        user = HTTPException(303, headers={"Location": "/login"})
        assert (post().status_code, post().headers["location"]) == (303, "/login")
