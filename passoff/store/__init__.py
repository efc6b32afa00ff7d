"""All Redis access. Each change of a job's state is one named operation in `lua/`; `lua/keys.lua` lists every key."""

from passoff.store.connection import StoreAway
from passoff.store.jobs import Refused
from passoff.store.post import Post
from passoff.store.store import Store

__all__ = ["Post", "Refused", "Store", "StoreAway"]
