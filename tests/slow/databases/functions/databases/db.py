"""The ways in which an app gets at its connections."""

import os
import sqlite3
import threading
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import lru_cache

import django
import psycopg
from django.conf import settings
from django.db import connections, transaction
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.ext.asyncio import create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, scoped_session, sessionmaker

SQLITE, POSTGRES = os.environ["SQLITE"], os.environ["POSTGRES"]
COUNT = "SELECT count(*) FROM notes"

_server = psycopg.conninfo.conninfo_to_dict(POSTGRES)
settings.configure(
    DATABASES={
        "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": SQLITE},
        "postgres": {"ENGINE": "django.db.backends.postgresql", "NAME": _server.pop("dbname"), "OPTIONS": _server},
    }
)
django.setup()

_url = POSTGRES.replace("postgresql", "postgresql+psycopg")
engines = {"sqlite": create_engine(f"sqlite:///{SQLITE}"), "postgres": create_engine(_url)}
async_engine = create_async_engine(_url, poolclass=NullPool)
scoped = scoped_session(sessionmaker(engines["postgres"]))


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "notes"
    key: Mapped[str] = mapped_column(primary_key=True)


def insert(key):
    return f"INSERT INTO notes VALUES ('{key}')"


@contextmanager
def in_transaction(kind):
    """Yields what to pass to `execute`. For Django that is a mere name."""
    library, _, server = kind.partition(" on ")
    if library == "sqlite3":
        with closing(sqlite3.connect(SQLITE, check_same_thread=False)) as connection, connection:
            connection.execute("BEGIN")
            yield connection
    elif library == "psycopg":
        with psycopg.connect(POSTGRES) as connection:
            yield connection.cursor()
    elif library == "Django":
        alias = "default" if server == "sqlite" else server
        with closing(connections[alias]), transaction.atomic(alias):
            yield alias
    elif library == "a Session":
        with Session(engines[server]) as session, session.begin():
            yield session
    else:
        with engines[server].begin() as connection:
            yield connection


def execute(target, query):
    if isinstance(target, str):
        target = connections[target].cursor()
    target.execute(text(query) if "sqlalchemy" in type(target).__module__ else query)


lock = threading.Lock()
shared_sqlite = sqlite3.connect(SQLITE, check_same_thread=False)
shared_postgres = psycopg.connect(POSTGRES, autocommit=True)
variable = ContextVar("connection")
_local = threading.local()


def of_this_thread():
    if not hasattr(_local, "connection"):
        _local.connection = sqlite3.connect(SQLITE)
    return _local.connection


@lru_cache
def cached():
    return sqlite3.connect(SQLITE, check_same_thread=False)


class Notes:
    def __init__(self):
        self.connections = {"main": sqlite3.connect(SQLITE)}

    def add(self, key):
        self.connections["main"].execute(insert(key))


class Lazy:
    def __getattribute__(self, name):
        raise SystemExit(f"{name} was looked up.")
