"""A child process that is stopped politely and never outlives this one."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from passoff.process.lifeline import die_with_parent
from passoff_infra.errors import CommandError


class Process:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        *,
        patience: float,
        env: Mapping[str, str] | None = None,
        log: Path | None = None,
        keep_open: Sequence[int] = (),
    ) -> None:
        """`patience` is the seconds from SIGTERM to SIGKILL. With no `log`, the output joins our stderr."""
        self._name = name
        self._patience = patience
        self._log = log
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600) if log else None
        try:
            self._child = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr if output is None else output,
                stderr=output,
                pass_fds=keep_open,
                # Ctrl-C must reach only us, or Redis would go before the worker has handed its jobs back.
                start_new_session=True,
                preexec_fn=die_with_parent,
            )
        finally:
            if output is not None:
                os.close(output)

    @property
    def running(self) -> bool:
        """Not by `poll`: a Ctrl-C that lands inside that can leave its lock held, and `wait` then never returns."""
        return self._child.returncode is None and psutil.Process(self._child.pid).status() != psutil.STATUS_ZOMBIE

    def check(self) -> None:
        """Raise if the process has ended."""
        if self.running:
            return
        code = self._child.wait()
        how = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
        last_words = self._log.read_text(errors="replace").splitlines()[-10:] if self._log else []
        raise CommandError("\n".join([f"{self._name} {how}.", *last_words]))

    def wait_until(self, ready: Callable[[], bool]) -> None:
        # No deadline: a large data file or a heavy import is slow, not broken, and Ctrl-C still works.
        while not ready():
            self.check()
            time.sleep(0.02)

    def send(self, number: signal.Signals) -> None:
        if self.running:
            os.kill(self._child.pid, number)

    def stop(self) -> None:
        try:
            self._child.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(self._patience)
        finally:
            # The whole group, to take along whatever a handler started.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
