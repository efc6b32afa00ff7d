"""When a job's files become due for deletion."""

from passoff.store import attempts, files, leases
from passoff.store.posting import Post, submit
from tests.store.world import Attempt, Process, spec_of


def test_an_attempt_that_stops_leaves_files_to_be_deleted_only_if_its_job_is_gone(stack):
    async def check(store):
        await store.catalog.publish([spec := spec_of("f")])
        kept, deleted = [(await submit(store, Post(spec, {})))["id"] for _ in range(2)]
        await (process := Process(store, "p", [spec])).renew()
        jobs = (await process.claim(2, "f")).jobs
        await Attempt(store.connection, jobs[0]).write(attempts.hand_back(None, None))
        stack.rq_job(deleted).delete()
        for job in jobs:
            await store.call(leases.release(job.id, job.execution, "f", (job.id, job.uid)))
        assert (await store.call(files.due()))["uids"] == [deleted]

        await Attempt(store.connection, (await process.claim(1, "f")).jobs[0]).write(attempts.own_files())
        for op in (files.expect([kept]), files.discard([kept])):
            await store.call(op)
        assert (await store.call(files.due()))["uids"] == [deleted]

    stack.in_store(check)
