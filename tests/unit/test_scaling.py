"""The scaler's rules that need no engine."""

import io
import tarfile

from passoff.model.spec import FunctionSpec
from passoff.store.scaling import Demand
from passoff_infra.scaler.policy import Peak, needed
from passoff_infra.scaler.source import build_context


def containers_for(jobs, running=0, forks=0, **options):
    spec = FunctionSpec(name="f", queue="f", form_schema={}, **options)
    return needed([spec], Demand({"f": jobs}, {"f": forks}, {}, {}, {}), running)


def test_the_count_follows_the_backlog_within_the_replicas():
    assert [containers_for(jobs) for jobs in (0, 1, 8, 9, 1000)] == [0, 1, 1, 2, 4]
    assert (containers_for(0, running=9), containers_for(0, replicas=(2, 3))) == (2, 2)
    assert (containers_for(1000, concurrency=3), containers_for(0, forks=20, concurrency=1)) == (1, 3)
    assert containers_for(1, running=8, concurrency=1) == 2, "the running jobs are another function's"


def test_the_count_does_not_flap():
    peak = Peak(10)
    needs = [(0, 3), (1, 0), (5, 2), (6, 0), (10, 0), (11, 0), (14, 1), (16, 0), (25, 0)]
    assert [peak.after(need, at) for at, need in needs] == [3, 3, 3, 3, 3, 2, 2, 1, 0]


def test_a_tag_follows_content_alone_and_no_secret_is_in_the_context(tmp_path):
    # Whatever is beside a function's folder goes into its image too.
    (folder := tmp_path / "functions/one").mkdir(parents=True)
    (folder / "handler.py").write_text("x = 1")
    tag = build_context(folder, "base")[1]
    (folder / "handler.py").write_text("x = 1")
    (folder / "__pycache__").mkdir()
    for name in (".env", ".env.production", "__pycache__/x.pyc"):
        (folder / name).write_text("s3cret")
    assert build_context(folder, "base")[1] == tag != build_context(folder, "other base")[1]

    (folder / "link").symlink_to(folder / ".env")
    context, changed = build_context(folder, "base")
    assert changed != tag
    assert b"s3cret" not in context
    with tarfile.open(fileobj=io.BytesIO(context)) as tar:
        assert tar.getnames() == ["handler.py", "link", ".passoff.Dockerfile"]
