"""Passoff installed outside the checkout, with only the dependencies that it declares."""

import shutil
import subprocess
import sys

import pytest

from tests.support.dev import passoff
from tests.support.stack import ROOT

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]


def built_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    return next(tmp_path.glob("*.whl"))


def git_url(tmp_path):
    """A repository of the working tree, so that changes are tested before they are committed."""
    repository = tmp_path / "repository"
    shutil.copytree(ROOT, repository, ignore=shutil.ignore_patterns(".git", ".venv", ".passoff", ".*_cache"))
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Test"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    return f"git+{repository.as_uri()}"


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_init_then_dev_runs_a_job_to_its_end(source, tmp_path, start_dev, app_folder):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = ["install", "--no-compile", "--constraint", ROOT / "requirements.txt", source(tmp_path)]
    subprocess.run([*PIP, "--python", venv / "bin/python", *install], check=True)
    command = [venv / "bin/passoff"]

    made = passoff(tmp_path, "init", "shop", command=command)
    assert made.returncode == 0, made.stderr
    # The container tests build the app that the checkout makes. This one must be the same.
    assert files_in(tmp_path / "shop") == files_in(app_folder)
    checkup = start_dev(tmp_path / "shop", command=command).run("hello", name="Ada")
    assert checkup["status"] == "finished"
    assert checkup["result"] == {"greetings": ["Hello, Ada!", "Hola, Ada!", "Bonjour, Ada!"]}
