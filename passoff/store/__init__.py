"""All Redis access. Each subject is a module whose operations are in the Lua file of the same name.

`lua/` holds what those share, and `lua/keys.lua` lists every key.
"""

from passoff.store.errors import Refused, StoreAway
from passoff.store.store import Store

__all__ = ["Refused", "Store", "StoreAway"]
