"""A released Passoff, from this repository's history, to run beside the working tree's."""

import subprocess

from tests.support.stack import ROOT

FORMAT_1 = "c8fa718"


def use_release(stack, commit):
    """The stack's gateways and workers from here on run that commit's code."""
    source = stack.folder / commit
    source.mkdir()
    archive = subprocess.run(
        ["git", "archive", commit, "passoff", "gateway", "infra"], cwd=ROOT, capture_output=True, check=True
    )
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    stack.env["PYTHONPATH"] = f"{source}:{source}/gateway:{source}/infra:{stack.env['PYTHONPATH']}"
