from tests.support.dev import passoff


def test_init_changes_nothing_where_an_app_exists(tmp_path):
    (tmp_path / "docker-compose.yml").write_text("mine")
    refused = passoff(tmp_path, "init")
    assert refused.returncode == 1
    assert "already has docker-compose.yml" in refused.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"docker-compose.yml": "mine"}


def test_init_fits_into_an_existing_project(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert passoff(tmp_path, "init").returncode == 0
    assert (tmp_path / ".gitignore").read_text() == "mine"
    assert "signup" not in (tmp_path / "docker-compose.yml").read_text()
