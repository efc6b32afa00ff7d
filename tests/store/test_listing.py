import asyncio
from datetime import UTC, datetime, timedelta

from passoff.model.options import JobOptions
from passoff.model.search import JobFilter
from passoff.store import attempts, checkups, control, listing
from passoff.store.posting import Post, submit
from tests.store.world import Attempt, Process, spec_of


async def walk(store, function, status):
    found, after = [], None
    while True:
        page = await listing.list_jobs(store, JobFilter(function=function, status=status), after, count=7)
        found += [job["id"] for job in page["jobs"]]
        if not (after := page["next"]):
            assert page["total"] == len(found)
            return found


def test_pages_hold_each_job_once_though_many_share_a_millisecond(stack):
    specs = [spec_of("a", keep=100), spec_of("b", queue="a")]
    tomorrow = JobOptions(at=datetime.now(UTC) + timedelta(days=1))

    async def check(store):
        await store.catalog.publish(specs)
        posts = [Post(specs[n % 2], {}) for n in range(100)]
        later = [Post(specs[n % 2], {}, options=tomorrow) for n in range(20)]
        await asyncio.gather(*(submit(store, post) for post in posts + later))
        await asyncio.gather(*(control.cancel(store, post.id) for post in posts[:21]))
        await (process := Process(store, "p", specs)).renew()
        running = (await process.claim(30, "a", "b@a")).jobs
        assert [job.id for job in running] == [post.id for post in posts[21:51]], "first in, first out"
        await asyncio.gather(
            *(Attempt(store.connection, job).write(attempts.finish(b"MQ==", None)) for job in running[:15])
        )

        def ids(some):
            return sorted(each.id for each in some)

        everything = await walk(store, None, None)
        assert sorted(everything) == ids(posts + later)
        assert sorted(everything[:15]) == ids(running[:15]), "the latest change comes first, whatever its `keep`"
        assert sorted(everything[-20:]) == ids(later)
        assert await walk(store, "a", "queued") == [post.id for post in posts[98:50:-2]]
        assert sorted(await walk(store, None, "canceled")) == ids(posts[:21])
        assert sorted(await walk(store, None, "started")) == ids(running[15:])

    stack.in_store(check)


def test_a_position_is_exact_deep_in_a_shared_queue_and_after_cancels(stack):
    specs = [spec_of("a"), spec_of("b", queue="a")]

    async def check(store):
        await store.catalog.publish(specs)
        posts = [Post(specs[n % 3 == 0], {}) for n in range(2000)]
        receipts = await asyncio.gather(*(submit(store, post) for post in posts))
        assert [receipt["position"] for receipt in receipts] == list(range(1, 2001))
        await asyncio.gather(*(control.cancel(store, post.id) for post in posts[1000:1010]))
        await submit(store, Post(specs[1], {}, options=JobOptions(priority=0)))
        places = [(await checkups.find(store, posts[n].id))["position"] for n in (0, 1, 999, 1010, 1999)]
        assert places == [2, 3, 1001, 1002, 1991]

    stack.in_store(check)
