import asyncio
import sqlite3
import threading
import time
from contextlib import asynccontextmanager, closing

import db
import psycopg
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession

from passoff import function
from tests.support.ledger import async_gate, gate, mark


def run(target, query):
    mark("ran")
    db.execute(target, query)


def run_inside(kind, query):
    with db.in_transaction(kind) as target:
        run(target, query)


def query_of(form):
    return db.COUNT if form.get("reads") else db.insert(form["key"])


@function
def around(form, ctx):
    with db.in_transaction(form["kind"]) as target:
        ctx.step("Saving", run, target, query_of(form))
        if form.get("reads"):
            ctx.step("Reading again", run, target, db.COUNT)


@function
def inside(form, ctx):
    with db.in_transaction(form["kind"]) as reader:
        ctx.step("Holding", lambda: bool(reader))
    ctx.step("Saving", run_inside, form["kind"], query_of(form))


@asynccontextmanager
async def in_transaction(kind):
    if kind == "async psycopg":
        async with await psycopg.AsyncConnection.connect(db.POSTGRES) as connection:
            yield connection
    elif kind == "an AsyncSession":
        async with AsyncSession(db.async_engine) as session, session.begin():
            yield session
    elif kind == "an AsyncConnection":
        async with db.async_engine.begin() as connection:
            yield connection
    else:
        with db.in_transaction(kind) as target:
            yield target


async def run_async(target, query):
    mark("ran")
    await target.execute(query if isinstance(target, psycopg.AsyncConnection) else text(query))


@function
async def around_async(form, ctx):
    async with in_transaction(form["kind"]) as target:
        await ctx.step("Saving", run_async if "sync" in form["kind"] else run, target, query_of(form))


@function
async def inside_async(form, ctx):
    async def save():
        async with in_transaction(form["kind"]) as target:
            await run_async(target, query_of(form))

    if "sync" in form["kind"]:
        await ctx.step("Saving", save)
    else:
        await ctx.step("Saving", run_inside, form["kind"], query_of(form))


@function
async def left_open_on_a_thread(form, ctx):
    def save():
        db.variable.set(sqlite3.connect(db.SQLITE))
        run(db.variable.get(), query_of(form))

    await ctx.step("Saving", save)


@function
def through_a_module(form, ctx):
    with db.shared_sqlite:
        ctx.step("Saving", lambda: run(db.shared_sqlite, query_of(form)))


@function
def through_a_thread_local(form, ctx):
    with db.of_this_thread():
        ctx.step("Saving", lambda: run(db.of_this_thread(), query_of(form)))


@function
def through_a_cache(form, ctx):
    with db.cached():
        ctx.step("Saving", lambda: run(db.cached(), query_of(form)))


@function
def through_an_object(form, ctx):
    notes = db.Notes()
    mark("ran")
    with closing(notes.connections["main"]):
        ctx.step("Saving", notes.add, form["key"])


@function
def through_a_scoped_session(form, ctx):
    try:
        ctx.step("Saving", lambda: mark("ran") and db.scoped.add(db.Note(key=form["key"])))
        db.scoped.commit()
    finally:
        db.scoped.remove()


@function
def aborted(form, ctx):
    def save():
        run(connection, query_of(form))
        try:
            connection.execute("SELECT 1 / 0")
        except psycopg.DataError:
            return "ignored"

    with psycopg.connect(db.POSTGRES) as connection:
        ctx.step("Saving", save)


@function
def lazy(form, ctx):
    held = db.Lazy()
    ctx.step("Holding", lambda: held is not None)


@function
def locked_out(form, ctx):
    with closing(sqlite3.connect(form["file"], timeout=0)) as connection:
        connection.execute("BEGIN")
        ctx.step("Waiting", mark, "ran")


def save_under_the_lock(server, key):
    connection = db.shared_sqlite if server == "sqlite" else db.shared_postgres
    with db.lock, connection if server == "sqlite" else connection.transaction():
        connection.execute(db.insert(key))
        time.sleep(0.002)


@function
def sharing(form, ctx):
    ctx.step("Starting", gate, form["gate"])
    for n in range(3):
        ctx.step(f"Saving {n}", save_under_the_lock, form["server"], f"{form['key']} {n}")


@function
async def sharing_async(form, ctx):
    await async_gate(form["gate"])
    for n in range(3):
        await ctx.step(f"Saving {n}", save_under_the_lock, form["server"], f"{form['key']} {n}")


@function
async def side_by_side(form, ctx):
    written, returned = threading.Event(), threading.Event()

    def save():
        with connection:
            run(connection, query_of(form))
            written.set()
            returned.wait()
            time.sleep(0.2)

    def look():
        written.wait()
        returned.set()
        return connection.in_transaction

    with closing(sqlite3.connect(db.SQLITE, check_same_thread=False)) as connection:
        return await asyncio.gather(ctx.step("Saving", save), ctx.step("Looking", look))


@function
async def beside_a_failure(form, ctx):
    written = asyncio.Event()

    async def save():
        run(connection, query_of(form))
        written.set()

    async def fail():
        await written.wait()
        await asyncio.sleep(0.2)
        connection.execute("SELECT nonsense")

    with closing(sqlite3.connect(db.SQLITE)) as connection, connection:
        await asyncio.gather(ctx.step("Saving", save), ctx.step("Failing", fail))
