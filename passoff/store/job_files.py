"""What Redis knows of a job's files: their names, and when they may go."""

import re

from passoff.store.connection import Connection

JOB_ID = re.compile("[0-9a-f]{32}")


class JobFiles:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def expect(self, job_id: str) -> None:
        """Call before storing an upload. Unless the job is posted, its files become trash a day later."""
        await self._connection.call("expect_upload", id=job_id)

    async def stored_name(self, job_id: str, filename: str) -> str | None:
        name = JOB_ID.fullmatch(job_id) and await self._connection.call("output", id=job_id, filename=filename)
        return name or None

    async def trash(self) -> list[str]:
        """The ids whose files should be deleted now. Each is listed until it is `cleared`."""
        job_ids: list[str] = await self._connection.call("trash")
        return [job_id for job_id in job_ids if JOB_ID.fullmatch(job_id)]

    async def cleared(self, job_id: str) -> None:
        await self._connection.call("cleared", id=job_id)
