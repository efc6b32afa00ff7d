"""Celery, with results stored and late acknowledgement. As a script: `KIND COUNT` queues work."""

import os
import sys
import time

from celery import Celery, chord

app = Celery("celery_app", broker=os.environ["PASSOFF_REDIS_URL"], backend=os.environ["PASSOFF_REDIS_URL"])
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=int(os.environ.get("PREFETCH", 4)))


@app.task
def empty():
    pass


@app.task(bind=True)
def stepper(self):
    for n in range(20):
        time.sleep(0.5)
        self.update_state(state="PROGRESS", meta={"current": n + 1, "total": 20})
    self.backend.client.incr("done")


@app.task
def computes():
    until = time.thread_time() + 0.05
    while time.thread_time() < until:
        sum(range(1000))


@app.task
def double(n):
    return 2 * n


@app.task
def total(numbers):
    return sum(numbers)


if __name__ == "__main__":
    kind, count = sys.argv[1], int(sys.argv[2])
    if kind == "chord":
        began = time.monotonic()
        result = chord(double.s(n) for n in range(count))(total.s())
        while not result.ready():
            time.sleep(0.05)
        assert result.result == count * (count - 1)
        print(time.monotonic() - began, flush=True)
    else:
        for _ in range(count):
            app.send_task(f"celery_app.{kind}", ignore_result=False)
    # On the way out, Celery prints a traceback for each result that it holds.
    os._exit(0)
