from pathlib import Path

import httpx

from tests.support.stack import PUBLIC_URL, wait_for

FUNCTIONS = Path(__file__).with_name("functions")
PAGE = {"Accept": "text/html"}


def visitor(app, gateway=0):
    return httpx.Client(base_url=app.gateways[gateway].url, trust_env=False, timeout=30)


def mailed(app, job):
    return wait_for(lambda: app.ledger(job))[0].removeprefix(PUBLIC_URL)


def waiting(app, job):
    return app.until(job, lambda checkup: checkup["waiting"] == "Waiting for a reply.")


def spoken(run, words):
    return "Before. " + "".join(f"{run}-{n} 🙂\n" for n in range(words)) + "After."
