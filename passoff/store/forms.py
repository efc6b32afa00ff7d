"""A form as it is stored: in RQ's `data` or, if large, in a file, with its secrets in another."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from secrets import token_hex
from typing import Any

from pydantic_core import from_json, to_json

from passoff.files import Files, write_file
from passoff.model.places import Place
from passoff.model.readings import Reading
from passoff.model.record import JobConfig, read_form, read_readings
from passoff.model.request import Request
from passoff.model.secrets import FILE_KIND, KEPT_FOR_RETRY, NO_SECRETS, Secrets, split_secrets
from passoff.model.storage import LARGEST_INLINE, FileRef
from passoff.model.times import millis
from passoff.store.results import placeholder

UNREADABLE = (ValueError, LookupError, TypeError, FileNotFoundError)


@dataclass(slots=True)
class StoredForm:
    inline: bytes
    """The JSON for RQ's `data`."""
    config: JobConfig
    """What its job's config has to say of it."""
    files: dict[str, bytes] = field(default_factory=dict)
    readings: bytes = b""
    """Also for RQ's `data`."""

    @property
    def size(self) -> int:
        return len(self.inline) + sum(map(len, self.files.values()))

    def write(self, files: Files, uids: list[str]) -> None:
        """Blocks. Each job gets its own copy, since each job's files go when it does."""
        for uid in uids:
            for name, content in self.files.items():
                write_file(files, uid, name, content)

    def _add(self, kind: str, content: bytes) -> FileRef:
        self.files[name := f"{kind}-{token_hex(4)}"] = content
        return FileRef(name, 0, len(content))


def store_form(
    uid: str,
    form: Any,
    place: Place,
    known: Secrets = NO_SECRETS,
    readings: Sequence[Reading] = (),
    request: Request | None = None,
) -> StoredForm:
    """Writes nothing yet."""
    public, secrets = split_secrets(form, place, known)
    no_config: Any = {}
    stored = StoredForm(to_json(public), no_config)
    if readings:
        content = to_json(readings)
        if secrets or len(content) + len(stored.inline) > LARGEST_INLINE:
            stored.config["readings"] = str(stored._add(FILE_KIND if secrets else "form", content))
        else:
            stored.config["readings"], stored.readings = "", content
    if secrets or request:
        stored.config["secrets"] = str(stored._add(FILE_KIND, replace(secrets, request=request).to_file()))
        stored.config["secrets_keep"] = millis(KEPT_FOR_RETRY)
    if len(stored.inline) > LARGEST_INLINE:
        file = stored._add("form", stored.inline)
        stored.config["form"], stored.inline = str(file), placeholder(uid, file)
    return stored


def read_stored_form(files: Files, uid: str, config: JobConfig, call: str) -> Any:
    """With stars for its secrets. Blocks, if the config names a file."""
    return from_json(files.read(uid, *FileRef.parse(config["form"]))) if "form" in config else read_form(call)


def read_whole_form(files: Files, uid: str, config: JobConfig, call: str) -> tuple[Any, list[Reading], Request | None]:
    """With its secrets, its second readings and its request. Blocks."""
    file = config.get("readings")
    readings = from_json(files.read(uid, *FileRef.parse(file))) if file else read_readings(call)
    file = config.get("secrets")
    secrets = Secrets.from_file(files.read(uid, *FileRef.parse(file))) if file else NO_SECRETS
    return secrets.put_back(read_stored_form(files, uid, config, call)), readings, secrets.request
