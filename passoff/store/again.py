"""A new job with another's form, files and options."""

import shutil
from contextlib import closing
from itertools import count

from passoff.files import Files
from passoff.model.checkup import Checkup
from passoff.model.options import JobOptions
from passoff.model.origins import IGNORABLE, parse_origin
from passoff.store import files, posting
from passoff.store.checkups import config_in, find_facts, find_snapshot, uid_in
from passoff.store.details import lacks_secrets
from passoff.store.errors import Refused
from passoff.store.forms import UNREADABLE, read_whole_form
from passoff.store.posting import Post
from passoff.store.store import Store
from passoff.upload import upload_name


async def again(store: Store, job_id: str) -> Checkup | None:
    if not (facts := await find_facts(store, job_id, brief=True)):
        return None
    origin, config = parse_origin(facts["origin"]), config_in(facts)
    if not (spec := await store.catalog.get(origin.function)):
        raise Refused({"refused": "removed"})
    if lacks_secrets(store, facts):
        raise Refused({"refused": "secrets"})
    if not (job := await find_snapshot(store, job_id)):
        return None
    try:
        whole = await store.files.run(read_whole_form, store.files.backend, job.uid, config, job.fields["data"])
    except UNREADABLE:
        raise Refused({"refused": "form"}) from None
    is_ignorable = origin.level == IGNORABLE
    options = {"queue": origin.queue, "ignorable": is_ignorable, "priority": None if is_ignorable else origin.level}
    options |= {"forks": config.get("forks"), "callback": config.get("callback"), "owner": facts.get("owner")}
    # `dedupe` would answer with the job that is being repeated.
    post = Post(spec.model_copy(update={"dedupe": None}), {}, trusted=True, options=JobOptions.model_validate(options))
    post.form, post.readings, post.request = whole
    if spec.takes_files():
        await store.call(files.expect([post.id]))
        await store.files.run(_copy_uploads, store.files.backend, uid_in(facts), post.id)
        post.has_files = True
    return await posting.submit(store, post)


def _copy_uploads(backend: Files, source: str, target: str) -> None:
    for name in map(upload_name, count(1)):
        try:
            upload = backend.open(source, name)
        except FileNotFoundError:
            return
        with upload, closing(backend.create(target, name)) as copy:
            shutil.copyfileobj(upload, copy)
            copy.commit()
