"""The tables as queries see them. `migrations.py` makes them, with their indexes."""

from functools import lru_cache
from hashlib import blake2b

from sqlalchemy import BigInteger, Column, LargeBinary, MetaData, Table, Text

_metadata = MetaData()

installation = Table(
    "passoff_history",
    _metadata,
    Column("id", Text),
    Column("version", BigInteger),
    Column("fence", BigInteger),
)
"""One row."""

jobs = Table(
    "passoff_jobs",
    _metadata,
    Column("position", BigInteger),
    Column("id", Text),
    Column("function", Text),
    Column("status", Text),
    Column("owner", Text),
    Column("failure", Text),
    Column("expires", BigInteger),
    # The uid that names its files, if it has any.
    Column("files", Text),
    # Its snapshot, in two parts: what a checkup needs, and its steps, log and items.
    Column("head", LargeBinary),
    Column("body", LargeBinary),
)

texts = Table("passoff_texts", _metadata, Column("rowid", BigInteger), Column("text", Text))
"""By the job's position."""
trigrams = Table("passoff_trigrams", _metadata, Column("term", Text), Column("doc", BigInteger))
"""Only in SQLite: those that the texts have, and in how many."""


@lru_cache(maxsize=1024)
def tag(column: str, value: str) -> str:
    """Three private characters. In SQLite a job's text ends with its own, so that one index answers a whole search."""
    return "".join(chr(0xE000 + byte) for byte in blake2b(f"{column} {value}".encode(), digest_size=3).digest())


TAGGED = ("function", "status", "failure")

repeats = Table(
    "passoff_repeats",
    _metadata,
    Column("digest", LargeBinary),
    Column("position", BigInteger),
    Column("post", Text),
    Column("expires", BigInteger),
)

counts = Table(
    "passoff_counts",
    _metadata,
    Column("function", Text),
    Column("status", Text),
    Column("failure", Text),
    Column("count", BigInteger),
)
"""How many `jobs` there are of each kind. `failure` is empty for those that did not fail."""
