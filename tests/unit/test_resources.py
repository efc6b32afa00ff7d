"""A container's limits, as cgroups of either version state them."""

import math
import os

import pytest

from passoff.process import resources

V1 = {"cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("files", "cores", "memory"),
    [
        ({}, 16, math.inf),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 16, math.inf),
        ({"cpu.max": "250000 100000", "memory.max": "1024"}, 3, 1024),
        (V1 | {"cpu/cpu.cfs_quota_us": "-1"}, 16, math.inf),
        (V1 | {"cpu/cpu.cfs_quota_us": "50000", "memory/memory.limit_in_bytes": "2048"}, 1, 2048),
    ],
)
def test_the_limit_is_the_lower_of_the_machines_and_the_containers(monkeypatch, tmp_path, files, cores, memory):
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (resources.cores(), resources.memory()) == (cores, memory)
