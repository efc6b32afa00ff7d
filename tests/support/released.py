"""A released Passoff, from this repository's history, to run beside the working tree's."""

import subprocess

from tests.support.stack import ROOT

FORMAT_1 = "c8fa718"


def extract(commit, folder, *paths):
    archive = subprocess.run(["git", "archive", commit, *paths], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


def use_release(stack, commit):
    """The stack's gateways and workers from here on run that commit's code."""
    source = stack.folder / commit
    source.mkdir()
    extract(commit, source, "passoff", "gateway", "infra")
    stack.env["PYTHONPATH"] = f"{source}:{source}/gateway:{source}/infra:{stack.env['PYTHONPATH']}"
