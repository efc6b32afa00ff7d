import shutil
import subprocess
import sys

from tests.support.dev import ENV, passoff
from tests.support.stack import ROOT


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_init_adds_a_few_files_to_an_existing_project_and_changes_none(tmp_path):
    theirs = dict.fromkeys([".gitignore", ".dockerignore", ".env", "docker-compose.yml", "Dockerfile"], b"mine")
    for name, content in theirs.items():
        (tmp_path / name).write_bytes(content)
    assert "docker compose -f docker-compose.passoff.yml up" in passoff(tmp_path, "init").stdout
    made = contents(tmp_path)
    assert made.items() > theirs.items()
    assert len(made) - len(theirs) <= 8
    assert b"signup" not in made["docker-compose.passoff.yml"]
    assert passoff(tmp_path, "init").returncode == 0
    assert contents(tmp_path) == made


def test_running_it_again_upgrades_its_files_and_keeps_any_edit(app_folder):
    before = contents(app_folder)
    (app_folder / "passoff-deploy/passoff.tar.gz").write_bytes(b"older")
    (app_folder / "docker-compose.yml").write_bytes(edited := before["docker-compose.yml"] + b"# mine\n")
    (app_folder / "functions/hello/handler.py").write_bytes(b"mine")
    assert "Kept your docker-compose.yml as docker-compose.yml.bak" in passoff(app_folder, "init").stdout
    assert contents(app_folder) == before | {"docker-compose.yml.bak": edited, "functions/hello/handler.py": b"mine"}


def test_a_django_project_one_folder_down_is_found(tmp_path):
    (tmp_path / "backend").mkdir()
    (tmp_path / "backend/manage.py").write_text("os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'site.dev')")
    passoff(tmp_path, "init")
    assert (tmp_path / ".env").read_text() == "DJANGO_SETTINGS_MODULE=site.dev\nPYTHONPATH=backend\n"


def test_an_app_of_the_released_version_is_upgraded(tmp_path):
    (tmp_path / "docker-compose.yml").write_text("dockerfile: vendor/passoff/infra/docker/Dockerfile")
    (tmp_path / ".dockerignore").write_text("*\n!functions\n!vendor/passoff\n")
    assert passoff(tmp_path, "init").returncode == 0
    assert "passoff-deploy/Dockerfile" in (tmp_path / "docker-compose.yml").read_text()
    assert not (tmp_path / ".dockerignore").exists()


def test_a_new_app_with_two_functions_type_checks(app_folder):
    shutil.copytree(app_folder / "functions/hello", app_folder / "functions/other")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "functions"]
    env = ENV | {"MYPYPATH": str(ROOT), "MYPY_CACHE_DIR": str(app_folder / "cache")}
    done = subprocess.run(command, cwd=app_folder, env=env, capture_output=True, text=True)
    assert done.stdout == "Success: no issues found in 3 source files\n"
