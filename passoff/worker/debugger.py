"""`breakpoint()` under `passoff dev`, whose terminal a job process does not have."""

import os
import pdb
import sys
import threading
from functools import cache
from typing import Any, TextIO

TERMINAL_VARIABLE = "_PASSOFF_TERMINAL"

_prompt = threading.RLock()


class _Pdb(pdb.Pdb):
    def interaction(self, *args: Any) -> None:
        """One job at a time has the prompt."""
        with _prompt:
            super().interaction(*args)


@cache
def _terminal() -> TextIO:
    return os.fdopen(os.open(os.environ[TERMINAL_VARIABLE], os.O_RDONLY | os.O_NOCTTY))


def set_trace(*_args: object, **_kwargs: object) -> None:
    _Pdb(stdin=_terminal(), stdout=sys.__stderr__, nosigint=True).set_trace(sys._getframe(1))
