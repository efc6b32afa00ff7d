"""The users table."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from passoff import current

DATABASE = Path(os.environ.get("SIGNUP_DB") or Path(os.environ.get("PASSOFF_DATA") or ".passoff", "signup.sqlite3"))


def create_user(name: str, email: str) -> int:
    """The step's key is unique in the table, so a step that runs again finds its row instead of adding one."""
    DATABASE.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(DATABASE, timeout=60)) as database, database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS users (id INTEGER PRIMARY KEY, step_key TEXT UNIQUE, name TEXT, email TEXT)"
        )
        key = current().key
        database.execute("INSERT OR IGNORE INTO users (step_key, name, email) VALUES (?, ?, ?)", (key, name, email))
        user_id: int = database.execute("SELECT id FROM users WHERE step_key = ?", (key,)).fetchone()[0]
    return user_id
