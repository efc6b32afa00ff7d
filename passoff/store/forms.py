"""A form as it is stored: in RQ's `data` or, if large, in a file, with its secrets in another."""

from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any

from pydantic_core import from_json, to_json

from passoff.files import Files, write_file
from passoff.model.record import JobConfig, read_form
from passoff.model.schema import Place
from passoff.model.secrets import FILE_KIND, KEPT_FOR_RETRY, NO_SECRETS, Secrets, split_secrets
from passoff.model.storage import LARGEST_INLINE, FileRef
from passoff.model.times import millis
from passoff.store.results import placeholder


@dataclass(slots=True)
class StoredForm:
    inline: bytes
    """The JSON for RQ's `data`."""
    config: JobConfig
    """What its job's config has to say of it."""
    files: dict[str, bytes] = field(default_factory=dict)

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


def store_form(uid: str, form: Any, place: Place, known: Secrets = NO_SECRETS) -> StoredForm:
    """Writes nothing yet."""
    public, secrets = split_secrets(form, place, known)
    no_config: Any = {}
    stored = StoredForm(to_json(public), no_config)
    if secrets:
        stored.config["secrets"] = str(stored._add(FILE_KIND, secrets.to_file()))
        stored.config["secrets_keep"] = millis(KEPT_FOR_RETRY)
    if len(stored.inline) > LARGEST_INLINE:
        file = stored._add("form", stored.inline)
        stored.config["form"], stored.inline = str(file), placeholder(uid, file)
    return stored


def read_stored_form(files: Files, uid: str, config: JobConfig, call: str, *, with_secrets: bool = False) -> Any:
    """Blocks, if the config names a file."""
    form = from_json(files.read(uid, *FileRef.parse(config["form"]))) if "form" in config else read_form(call)
    if with_secrets and "secrets" in config:
        return Secrets.from_file(files.read(uid, *FileRef.parse(config["secrets"]))).put_back(form)
    return form
