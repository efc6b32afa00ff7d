import pytest

from tests.slow.chaos.run import run_chaos


@pytest.mark.timeout(300)
def test_a_short_storm_loses_and_repeats_nothing():
    facts, violations = run_chaos(seed=1, jobs=500, faults=18)
    assert not any(violations.values()), violations
    assert facts["steps in flight that ran again"] > 0, "the faults hit running jobs"
    assert facts["jobs that left Redis"] > 0
    assert all(facts[f"orders {end} and undone"] for end in ("canceled", "failed", "timed out"))
    assert facts["waits that timed out"] and facts["waits that got their signal"]
