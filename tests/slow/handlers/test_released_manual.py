"""A program that follows a released manual keeps working."""

from tests.support.manual import Manual
from tests.support.released import FORMAT_1, extract


def test_every_example_of_0_1_0_runs_unchanged(tmp_path, capsys):
    extract(FORMAT_1, tmp_path, "README.md", "docs", "functions")
    manual = Manual([page.read_text() for page in (tmp_path / "README.md", *sorted(tmp_path.glob("docs/*.md")))])
    with manual.app(tmp_path / "functions") as app:
        for check in (manual.run_handlers, manual.run_unit_tests, manual.run_tutorial, manual.run_curl):
            check(app)
        manual.run_programs(app)
        assert "'user_id'" in capsys.readouterr().out
