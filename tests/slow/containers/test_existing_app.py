from tests.slow.containers.engine import containers, docker
from tests.support.django_site import django_site

pytestmark = containers("django site")


def test_the_manuals_django_site_under_compose(build_app, tmp_path):
    with django_site(tmp_path / "site") as site:
        (site.folder / ".gitignore").write_text("local_settings.py\n")
        for name in ("local_settings.py", "mysite/bank.key", "functions/build_report/.env.live"):
            (site.folder / name).write_text("not-for-images")
        # Only since this database is on the host.
        mount = f'services: {{worker: {{volumes: ["{site.sockets}:{site.sockets}"]}}}}'
        (site.folder / "docker-compose.override.yml").write_text(mount)
        with build_app(site.folder, "redis", "gateway", "worker") as app:
            app.up()
            site.serves_pages_throughout_500_jobs_and_outlasts_a_restart(str(app.http.base_url).rstrip("/"), app.token)

            assert app.exec("worker", "printenv", "BANK_KEY") == "not-for-images\n"
            assert app.token not in app.exec("worker", "printenv")
            for service in ("worker", "gateway"):
                image = app.containers(service)[0]["Image"]
                search = "grep -rl not-for-images /app /packed /context /src 2>/dev/null; printenv BANK_KEY; true"
                assert docker("run", "--rm", "--network=none", "--user=root", image, "sh", "-c", search) == ""
