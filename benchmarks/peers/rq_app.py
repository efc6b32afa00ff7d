"""Plain Starlette over stock RQ. As a script: `empty COUNT` queues work."""

import os
import sys

from redis import Redis
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

redis = Redis.from_url(os.environ["PASSOFF_REDIS_URL"])
queue = Queue(connection=redis, serializer=JSONSerializer)


async def post(request):
    form = await request.json()
    job = queue.enqueue("time.time") if request.path_params["name"] == "clock" else queue.enqueue("builtins.len", form)
    return JSONResponse({"id": job.id}, 202)


async def checkup(request):
    job = Job.fetch(request.path_params["id"], redis, serializer=JSONSerializer)
    return JSONResponse({"id": job.id, "status": job.get_status(refresh=False), **job.meta})


# Both call Redis on the event loop. That is faster here than a thread pool is.
app = Starlette(routes=[Route("/f/{name}", post, methods=["POST"]), Route("/checkup/{id}", checkup)])

if __name__ == "__main__":
    queue.enqueue_many([Queue.prepare_data("builtins.int") for _ in range(int(sys.argv[2]))])
