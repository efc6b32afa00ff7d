import psycopg

from tests.support.manual import page_of
from tests.support.postgres import postgres


def test_the_manuals_hook_commits_each_step_within_its_pool(stack):
    with postgres() as url, psycopg.connect(url, autocommit=True) as database:
        database.execute("CREATE TABLE notes (id serial, words text NOT NULL)")
        page_of("existing-app.md").write(stack.folder)
        stack.env["DATABASE_URL"] = url.replace("postgresql:", "postgresql+psycopg:")
        stack.up("functions", "--processes", 1)
        jobs = [stack.post("note", words=f"note {n}") for n in range(100)]
        assert stack.run("note", words=None)["status"] == "failed"
        saved = {stack.end(job)["result"]: f"note {n}" for n, job in enumerate(jobs)}
        assert dict(database.execute("SELECT id, words FROM notes").fetchall()) == saved
        assert database.execute("SELECT FROM pg_stat_activity WHERE backend_type = 'client backend'").rowcount <= 6
