import asyncio

from passoff.model.spec import FunctionSpec
from passoff.store import Post, Store, admin


def test_pages_hold_each_job_once_though_many_share_a_millisecond(stack):
    specs = [FunctionSpec(name=name, queue=name, form_schema={}) for name in "ab"]

    async def walk(store, function, status):
        found, after = [], None
        while True:
            page = await admin.list_jobs(store.connection, function, status, after, count=7)
            found += [job["id"] for job in page.jobs]
            if not (after := page.next):
                assert page.total == len(found)
                return sorted(found)

    async def check():
        async with Store(stack.settings) as store:
            await store.catalog.publish(specs)
            posts = [Post(specs[n % 2], {}) for n in range(100)]
            for batch in (posts[:50], posts[50:]):
                await asyncio.gather(*map(store.jobs.post, batch))
            await asyncio.gather(*(store.jobs.cancel(post.id) for post in posts[:21]))
            assert await walk(store, None, None) == sorted(post.id for post in posts)
            assert await walk(store, "a", "queued") == sorted(post.id for post in posts[22::2])
            assert await walk(store, None, "canceled") == sorted(post.id for post in posts[:21])

    asyncio.run(check())
