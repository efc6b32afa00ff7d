"""A worker that shares nothing with the gateway but Redis and a bucket."""

import os
import shlex
from contextlib import ExitStack

from tests.slow.containers.engine import S3_SERVER, containers, docker, succeeds
from tests.support.stack import wait_for

pytestmark = containers("checkout")

HANDLER = """
from pydantic import BaseModel
from passoff import Upload, function

class Form(BaseModel):
    file: Upload

def twice(text):
    return text * 2

@function(keep=8)
def backwards(form: Form, ctx):
    with form.file.open() as file:
        file.seek(-3, 2)
        tail = file.read()
        file.seek(0)
        path = ctx.save("out.bin", tail + file.read()[::-1])
    return {"path": path, "large": ctx.map("Repeating", twice, ["a" * 20_000, "b" * 20_000])}
"""
BUCKET = "import boto3; s3 = boto3.client('s3', 'us-east-1', endpoint_url='http://127.0.0.1:5000'); "


def test_a_worker_on_another_network_runs_an_upload_job(compose):
    files = "s3://key:secret@files/app?endpoint=http://s3:5000&region=us-east-1"
    compose.start(workers=0, PASSOFF_REDIS_PASSWORD="hunter2", PASSOFF_FILES=files)
    redis, image = compose.containers("redis")[0]["Id"], compose.containers("gateway")[0]["Image"]
    assert "NOAUTH" in compose.exec("redis", "env", "-u", "REDISCLI_AUTH", "redis-cli", "ping")
    with ExitStack() as cleanup:

        def start(network, *arguments):
            container = docker("run", "--detach", "--network", network, *arguments).strip()
            cleanup.callback(docker, "rm", "--force", container)
            return container

        docker("network", "create", "--internal", far := f"{compose.project}_far")
        cleanup.callback(docker, "network", "rm", far)
        docker("network", "connect", "--alias", "redis", far, redis)
        cleanup.callback(docker, "network", "disconnect", far, redis)

        serve = (
            f"pip install --no-compile --target /tmp/s3 {shlex.join(S3_SERVER)} && python3 -m moto.server -H 0.0.0.0"
        )
        credentials = ["-eAWS_ACCESS_KEY_ID=key", "-eAWS_SECRET_ACCESS_KEY=secret", "-ePYTHONPATH=/tmp/s3"]
        s3 = start(compose.network, "--network-alias=s3", "--tmpfs=/tmp:exec", *credentials, image, "sh", "-c", serve)
        docker("network", "connect", "--alias", "s3", far, s3)
        wait_for(
            lambda: succeeds(
                "docker", "exec", s3, "python3", "-c", "import socket; socket.create_connection(('127.0.0.1', 5000))"
            ),
            200,
        )
        docker("exec", s3, "python3", "-c", BUCKET + "s3.create_bucket(Bucket='files')")
        compose.wait_until_healthy()

        work = f"mkdir -p /tmp/f/b && echo {shlex.quote(HANDLER)} >/tmp/f/b/handler.py && exec passoff worker /tmp/f"
        start(far, "-ePASSOFF_REDIS_URL=redis://:hunter2@redis", f"-ePASSOFF_FILES={files}", image, "sh", "-c", work)
        wait_for(lambda: compose.http.get("/f/backwards").is_success, timeout=60)

        content = os.urandom(6_000_000)
        job = compose.http.post("/f/backwards", files={"file": content}).json()["id"]
        result = compose.ended(job)["result"]
        assert compose.http.get(result["path"]).content == content[-3:] + content[::-1]
        assert result["large"] == ["a" * 40_000, "b" * 40_000]
        count = BUCKET + "print(s3.list_objects_v2(Bucket='files', Prefix='app/')['KeyCount'])"
        wait_for(lambda: docker("exec", s3, "python3", "-c", count) == "1\n", timeout=60, what="only the marker")
