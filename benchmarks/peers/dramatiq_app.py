"""Dramatiq, with results stored. It always acknowledges late. As a script: `KIND COUNT` queues work."""

import os
import sys
import time

import dramatiq
import redis
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

client = redis.Redis.from_url(os.environ["PASSOFF_REDIS_URL"], max_connections=4000)
broker = RedisBroker(client=client)
broker.add_middleware(Results(backend=RedisBackend(client=client), store_results=True))
dramatiq.set_broker(broker)


@dramatiq.actor
def empty(_):
    pass


@dramatiq.actor
def stepper(job):
    for n in range(20):
        time.sleep(0.5)
        client.hset(f"progress:{job}", mapping={"current": n + 1, "total": 20})
    client.incr("done")


if __name__ == "__main__":
    for job in range(int(sys.argv[2])):
        broker.get_actor(sys.argv[1]).send(job)
