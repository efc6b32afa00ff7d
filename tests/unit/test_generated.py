"""Generated handlers do under replay what they do as plain Python."""

import sys
from types import ModuleType

import pytest

from passoff.testing import run
from tests.support.generated import PRELUDE, in_order, run_plainly, source_of


@pytest.mark.parametrize("seeds", [range(first, 80, 4) for first in range(4)], ids=str)
def test_results_and_effects_are_those_of_plain_python(monkeypatch, seeds):
    for seed in seeds:
        effects, tried = [], set()
        monkeypatch.setitem(sys.modules, "generated", module := ModuleType("generated"))
        module.effect = effects.append
        module.is_first_try = lambda name, tried=tried: name not in tried and not tried.add(name)
        exec(PRELUDE + source_of(seed), vars(module))
        outcome = run(getattr(module, f"generated_{seed}"), {"seconds": 3600})
        assert (outcome.error or outcome.result, in_order(seed, effects)) == run_plainly(seed), source_of(seed)
