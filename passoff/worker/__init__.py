"""The worker: a parent that keeps the leases (`parent`), and a child that runs the jobs (`child`, `engine`)."""

from passoff.worker.parent import run_worker

__all__ = ["run_worker"]
