"""A job that has left Redis works as before."""

from collections import Counter

from passoff.store import leases
from tests.support.history import fill_redis, leave, sql
from tests.support.servers import serving
from tests.support.stack import wait_for


def test_every_view_of_a_job_is_the_same_once_it_has_left(shop):
    done = shop.run("order", email="ada@example.com", rows=["x" * 100] * 300)["id"]
    failed = shop.run("order", email="bo@example.com", needs="never")["id"]
    canceled = shop.post("order", {"delay": 600, "owner": "cy"})
    shop.http.post(f"/jobs/{canceled}/cancel")
    jobs = [done, failed, canceled, shop.run("plain")["id"]]
    paths = [path.format(job) for job in jobs for path in ("/checkup/{}", "/jobs/{}", "/jobs/{}/log", "/admin/jobs/{}")]
    paths += [f"/jobs/{done}/files/receipt.txt", f"/checkup/{done}/events", "/jobs?limit=4"]
    before = [shop.http.get(path).raise_for_status().text for path in paths]
    counts = shop.http.get("/status").json()["functions"]

    leave(shop, *jobs)
    for path, text in zip(paths, before, strict=True):
        assert shop.http.get(path).text == text, path
    assert shop.http.get("/status").json()["functions"] == counts
    assert shop.http.post(f"/jobs/{done}/cancel").status_code == 409
    assert shop.http.get(f"/checkup/{canceled}", headers={"Authorization": ""}).status_code == 404, "it has an owner"
    for path in (f"/checkup/{'0' * 32}", f"/jobs/{done}/files/other.txt"):
        assert shop.http.get(path).status_code == 404
    assert not [key for key in shop.redis.all_keys() if any(job in key for job in jobs)]


def test_a_retry_goes_on_from_the_recorded_steps_and_items(shop):
    job = shop.end(shop.post("squares"), 120)["id"]
    log = shop.log(job)
    leave(shop, job)
    shop.open_gate("squares")
    assert shop.http.post(f"/jobs/{job}/retry").json()["status"] == "queued"
    assert shop.end(job)["result"] == sum(n * n for n in range(2600))
    assert [mark for mark, count in Counter(shop.ledger(job)).items() if count > 1] == ["item 2500"]
    assert shop.log(job)[: len(log)] == log
    leave(shop, job)
    assert sql(shop, f"SELECT status FROM passoff_jobs WHERE id = '{job}'") == [("finished",)]


def test_repeat_keys_still_lead_to_the_job(shop):
    def post(function, form, key=None):
        return shop.http.post(f"/f/{function}", json=form, headers={"Idempotency-Key": key} if key else {})

    posts = [("plain", {"a": 1}, "first"), ("plain", {"a": 1, "_key": "k"}), ("once", {"a": 1})]
    jobs = [shop.end(post(*each).json()["id"])["id"] for each in posts]
    failing = ("plain", {"fail": "No", "_key": "k"})
    failed = shop.end(post(*failing).json()["id"])["id"]
    for _ in range(2):
        leave(shop, *jobs, failed)
        assert [post(*each).json()["id"] for each in posts] == jobs
    leave(shop, *jobs)
    assert post("plain", {"a": 2}, "first").status_code == 422
    assert post(*failing).json()["id"] != failed, "a form is sent anew after a failure"
    assert post("plain", {"a": 1}, "second").json()["id"] not in jobs


def test_again_has_the_upload(shop):
    job = shop.end(shop.http.post("/f/scan", files={"file": ("a.txt", b"Scanned")}).json()["id"])["id"]
    leave(shop, job)
    assert shop.end(shop.http.post(f"/jobs/{job}/again").json()["id"])["result"] == "Scanned"


def test_a_job_goes_with_its_files_when_keep_is_over(shop):
    job = shop.run("brief")["id"]
    leave(shop, job)
    wait_for(lambda: not (shop.folder / "data/files" / job).exists())
    assert shop.http.get(f"/checkup/{job}").status_code == 404
    assert not sql(shop, f"SELECT 1 FROM passoff_jobs WHERE id = '{job}'")


def test_a_worker_that_wakes_up_late_does_not_take_a_left_jobs_files(shop):
    job = shop.run("order")["id"]
    leave(shop, job)
    shop.in_store(lambda store: store.call(leases.release(job, "gone-1-1", "order", (job, job))))
    abandoned = shop.redis.client.zscore("passoff:files", job)
    wait_for(lambda: shop.redis.client.zscore("passoff:files", job) != abandoned)
    assert shop.http.get(f"/jobs/{job}/files/receipt.txt").status_code == 200


def test_a_job_that_rqs_tools_delete_does_not_come_back(shop):
    leave(shop, shop.run("plain")["id"])
    for job in (shop.run("order")["id"], shop.run("plain")["id"]):
        wait_for(lambda job=job: shop.redis.client.zscore("passoff:copied", job))
        shop.rq_job(job).delete()
        assert shop.http.get(f"/checkup/{job}").status_code == 404
        wait_for(lambda job=job: not sql(shop, f"SELECT 1 FROM passoff_jobs WHERE id = '{job}'"))


def test_jobs_stay_while_there_is_room_and_while_they_have_work_left(shop):
    with serving(lambda _: (500, b"")) as receiver:
        calling = shop.end(shop.post("plain", {"callback": receiver.url}))["id"]
        undoing = shop.until(shop.post("booking"), lambda checkup: checkup["status"] == "scheduled")["id"]
        shop.http.post(f"/jobs/{undoing}/cancel")
        plain, client = shop.run("plain")["id"], shop.redis.client
        wait_for(lambda: all(client.zmscore("passoff:copied", [calling, undoing, plain])))
        fill_redis(shop, 0.3)
        client.zadd("passoff:copied", dict.fromkeys([calling, undoing, plain], 1))
        later = shop.run("plain")["id"]
        wait_for(lambda: client.zscore("passoff:copied", later))
        assert client.exists(f"rq:job:{plain}")
        leave(shop, plain)
        assert client.exists(f"rq:job:{calling}", f"rq:job:{undoing}") == 2
    shop.open_gate("refund")
    shop.until(undoing, lambda checkup: checkup["undo"] == "done")
    leave(shop, undoing)
    assert shop.checkup(undoing)["undo"] == "done"
