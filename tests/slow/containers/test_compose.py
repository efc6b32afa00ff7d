import json
from concurrent.futures import ThreadPoolExecutor

from tests.slow.containers.engine import containers
from tests.support.stack import wait_for

pytestmark = containers("checkout")

# Stock RQ's account of each job: the host of the worker behind each of its results.
HOSTS_OF_RESULTS = """
import json, os, sys
from redis import Redis
from rq import Worker
from rq.job import Job
from rq.serializers import JSONSerializer

redis = Redis.from_url(os.environ["PASSOFF_REDIS_URL"])
hosts = {worker.name: worker.hostname for worker in Worker.all(redis, serializer=JSONSerializer)}
jobs = Job.fetch_many(sys.argv[1:], redis, serializer=JSONSerializer)
print(json.dumps([[hosts[result.worker_name] for result in job.results()] for job in jobs]))
"""


def sign_up(compose, n):
    return compose.post("signup", name=f"Visitor {n}", email=f"visitor{n}@example.com")


def test_three_workers_share_300_posts_and_the_jobs_outlive_down(compose):
    compose.up(workers=3, STAND_IN_SECONDS="0.02")
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda n: sign_up(compose, n), range(300)))
    checkups = [compose.ended(job_id) for job_id in ids]

    assert {(checkup["status"], checkup["attempt"]) for checkup in checkups} == {("finished", 1)}
    assert len({checkup["data"]["user_id"] for checkup in checkups}) == 300
    hosts = json.loads(compose.exec("worker", "python3", "-c", HOSTS_OF_RESULTS, *ids))
    assert [len(results) for results in hosts] == [1] * 300
    workers = {container["Config"]["Hostname"] for container in compose.containers("worker")}
    assert len(workers) == 3
    assert {host for (host,) in hosts} == workers

    # One more job is in flight when the app goes down.
    compose.up(STAND_IN_SECONDS="0.5")
    unfinished = sign_up(compose, 300)
    wait_for(lambda: compose.checkup(unfinished)["current_step"] >= 1)
    token = compose.exec("gateway", "passoff", "token")
    compose("stop")
    assert [container["State"]["ExitCode"] for container in compose.containers()] == [0, 0, 0]
    compose("down")
    assert compose.containers() == []

    compose.up(STAND_IN_SECONDS="0.02")
    assert [compose.checkup(job_id) for job_id in ids] == checkups
    assert compose.ended(unfinished)["status"] == "finished"
    assert compose.exec("gateway", "passoff", "token") == token
    assert ids[299] in compose.exec("gateway", "passoff", "jobs", "visitor299@example.com")
    assert "history.db" in compose.exec("gateway", "ls", "/data")
