"""What goes from an app's folder into its images."""

import io
import tarfile

import pytest

from passoff_infra.packing import pack
from passoff_infra.scaler.source import build_context


def packed(tmp_path, files):
    for name, content in files.items():
        (tmp_path / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "app" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    pack(tmp_path / "app", out := tmp_path / "out")
    return {str(path.relative_to(out)): path.read_bytes() for path in out.rglob("*") if path.is_file()}


def test_code_goes_in_and_secrets_do_not(tmp_path):
    kept = ["manage.py", "shop/models.py", "shop/ca.pem", "functions/ocr/weights.bin", "shop/data/zip.db"]
    left = [".env", "shop/.env.live", "prod.env", ".git/config", ".aws/credentials", "db.sqlite3", "shop/tls.key"]
    left += ["local_settings.py", "shop/media/a.png", "dump.sql", "tools/pyvenv.cfg", "tools/lib/x.py", "big.bin"]
    left += ["vault/a.json", "shop/live/vault/b.json"]
    kept += ["vault/ok", "locale/de/django.mo"]
    rules = {
        ".gitignore": "local_settings.py\n*.bin\n*.mo\n",
        "shop/.gitignore": "/media\n",
        ".dockerignore": "*.sql\n**/vault\n!vault/ok",
    }
    files = dict.fromkeys(kept + left, "") | rules | {"shop/own.pem": "-----BEGIN RSA PRIVATE KEY-----"}
    assert {name for name in packed(tmp_path, files) if "/" in name} == {f"app/{name}" for name in kept}


def test_a_functions_own_image_gets_the_shared_modules_without_their_secrets(tmp_path):
    shared = ["mail.py", "bank.key", "prod.env", ".netrc", ".aws/credentials"]
    packed(tmp_path, dict.fromkeys(["functions/ocr/handler.py", *(f"functions/common/{n}" for n in shared)], ""))
    with tarfile.open(fileobj=io.BytesIO(build_context(tmp_path / "app/functions/ocr", "base")[0])) as tar:
        assert [name.partition("/")[2] for name in tar.getnames() if "common" in name] == ["common", "common/mail.py"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_as_people_write_them(tmp_path, encoding):
    main = "# Zoë's\r\n-r more/base.txt\r\nPassoff[sentry]>=0.1\r\n-e ./libs/tax\r\npassoff-extras==1  # kept\r\n"
    files = {"requirements.txt": main.encode(encoding), "more/base.txt": "-c pins.txt\nDjango \\\n >=5"}
    found = packed(tmp_path, files | {"more/pins.txt": "six==1.16.0", "pyproject.toml": "ignored"})
    assert found["packages.txt"].split() == b"-c constraints.txt Django >=5 passoff-extras==1".split()
    assert (found["constraints.txt"], found["local.txt"]) == (b"six==1.16.0\n", b"-e ./libs/tax\n")


def test_without_a_requirements_file_pyproject_names_the_packages(tmp_path):
    names = '["passoff @ git+file:///x", "fastapi", "opentelemetry-sdk"]'
    found = packed(tmp_path, {"pyproject.toml": f"[project]\ndependencies = {names}"})
    assert (found["packages.txt"], found["gateway.txt"]) == (b"fastapi\nopentelemetry-sdk\n", b"opentelemetry-sdk\n")


def test_a_requirements_folder_gives_its_production_list(tmp_path):
    lists = {"base": "django", "local": "-r base.txt\npytest", "production": "-r base.txt\ngunicorn"}
    found = packed(tmp_path, {f"requirements/{name}.txt": text for name, text in lists.items()})
    assert found["packages.txt"] == b"django\ngunicorn\n"
