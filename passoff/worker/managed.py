"""The worker in a container of the scaler's. It has no command line to load, since a cold start waits for it."""

import sys
from pathlib import Path

from passoff.model.settings import load_settings
from passoff.worker.supervisor import run_worker

if __name__ == "__main__":
    sys.exit(run_worker(load_settings(), Path(sys.argv[1]), concurrency=int(sys.argv[2]), role="managed"))
