"""The manual's Django site: `startproject`'s settings, on PostgreSQL, adopted by `passoff init`."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psycopg

from passoff import Client
from tests.support.dev import ENV, passoff
from tests.support.manual import page_of
from tests.support.postgres import Postgres
from tests.support.stack import Process, free_port, wait_for

SETTINGS = """
import os
INSTALLED_APPS += ["reports"]
DATABASES["default"] = {
    "ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "USER": "test",
    "HOST": os.environ["DB_HOST"], "PORT": os.environ["DB_PORT"],
}
"""
URLS = 'from reports.views import order_report\nurlpatterns += [path("order", order_report)]\n'


class Site:
    def __init__(self, folder, database, sockets):
        self.folder, self.database, self.sockets = folder, database, sockets
        self.env = ENV | {"DB_HOST": "127.0.0.1", "DB_PORT": str(database.port), "DJANGO_SUPERUSER_PASSWORD": "pw"}
        self.env |= {"PASSOFF_URL": "http://127.0.0.1:1", "PASSOFF_TOKEN": "unset"}
        self.python("-m", "django", "startproject", "mysite", ".")
        self.python("manage.py", "startapp", "reports")
        page_of("django.md").write(folder)
        for name, more in (("settings", SETTINGS), ("urls", URLS)):
            with (folder / f"mysite/{name}.py").open("a") as file:
                file.write(more)
        (folder / "requirements.txt").write_text("Django~=5.2\npsycopg[binary]\npassoff\n")
        (folder / ".env").write_text(f"DB_HOST={sockets}\nDB_PORT={database.port}\nBANK_KEY=not-for-images")
        for command in ("makemigrations", "migrate", "createsuperuser --noinput --username ada --email a@example.com"):
            self.python("manage.py", *command.split())
        assert (made := passoff(folder, "init")).returncode == 0, made.stderr

    def python(self, *arguments):
        subprocess.run([sys.executable, *arguments], cwd=self.folder, env=self.env, check=True)

    def query(self, sql):
        with psycopg.connect(self.database.url) as connection:
            return connection.execute(sql).fetchall()

    def connections(self):
        return self.query("SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'")[0][0]

    @contextmanager
    def served(self, gateway, token):
        """Yields a signed-in browser."""
        env, address = self.env | {"PASSOFF_URL": gateway, "PASSOFF_TOKEN": token}, f"127.0.0.1:{free_port()}"
        command = [sys.executable, "manage.py", "runserver", "--noreload", address]
        server = Process(command, self.folder.with_name("site.log"), env, self.folder)

        def answers():
            assert server.alive, server.output
            with suppress(httpx.TransportError):
                return browser.get("/admin/login/")

        try:
            with httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=30) as browser:
                wait_for(answers)
                login = {"username": "ada", "password": "pw", "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
                assert browser.post("/admin/login/", data=login).status_code == 302
                browser.headers.update({"X-CSRFToken": browser.cookies["csrftoken"], "Accept": "text/html"})
                yield browser
        finally:
            server.kill()

    def serves_pages_throughout_500_jobs_and_outlasts_a_restart(self, gateway, token):
        def submit(count):
            rows = f"INSERT INTO reports_report (title, is_ready) SELECT '', false FROM generate_series(1, {count})"
            with ThreadPoolExecutor(8) as pool:
                forms = ({"report_id": pk} for (pk,) in self.query(rows + " RETURNING id"))
                return [*pool.map(lambda form: client.submit("build_report", form)["id"], forms)]

        def statuses(jobs):
            return [client.wait(job, 120)["status"] for job in jobs]

        with Client(gateway, token) as client, self.served(gateway, token) as browser, ThreadPoolExecutor(1) as pool:
            page = browser.post("/order", data={"title": "Sales in Zürich"}, follow_redirects=True).url
            assert httpx.get(page, trust_env=False).status_code == 404
            wait_for(lambda: "Sales in Zürich" in browser.get(page).text)

            ends, most = pool.submit(statuses, submit(500)), 0
            while not ends.done():
                assert browser.get("/admin/auth/user/").status_code == 200
                most = max(most, self.connections())
                with suppress(TimeoutError):
                    ends.result(0.2)
            assert ends.result() == ["finished"] * 500
            # The site has one, and a closed one takes a moment to go.
            assert 10 < most <= 30
            assert self.query("SELECT count(*) FROM reports_report WHERE is_ready") == [(501,)]

        with Client(gateway, token) as client:
            wait_for(lambda: self.connections() == 0)
            in_flight = submit(5)
            wait_for(lambda: self.connections() >= 1)
            self.database.kill()
            self.database.start()
            assert "failed" in statuses(in_flight)
            assert statuses(submit(40)) == ["finished"] * 40


@contextmanager
def django_site(folder):
    folder.mkdir()
    with tempfile.TemporaryDirectory(prefix="passoff-sockets-") as sockets:
        Path(sockets).chmod(0o777)
        with Postgres(sockets) as database:
            yield Site(folder, database, sockets)
