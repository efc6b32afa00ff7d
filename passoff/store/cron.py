"""Makes the jobs of cron lines."""

from passoff.model.cron import next_tick
from passoff.model.times import millis
from passoff.store.operation import operation
from passoff.store.posting import NewJob, Post, Start
from passoff.store.store import Store


@operation
def _due_ticks() -> list[tuple[str, int]]: ...
@operation
def _tick(fn: str, at: int, following: int, new_job: NewJob, starts: list[Start]) -> object: ...


async def fire_due_ticks(store: Store) -> None:
    """The next tick is counted from now, so the ticks that were missed make one job between them."""
    for name, at in await store.call(_due_ticks()):
        spec, now = await store.catalog.fetch(name), store.connection.now()
        if spec and spec.cron:
            post, following = Post(spec, {}), millis(next_tick(spec.cron, spec.timezone, now))
            await store.call(_tick(name, at, following, post.as_job(post.stored_form(), now), post.starts()))
