"""A stack with the handlers beside this file."""

from pathlib import Path

from tests.support.stack import Stack, wait_for

FUNCTIONS = Path(__file__).with_name("functions")


class App(Stack):
    def reach(self, job, mark):
        wait_for(lambda: mark in self.ledger(job), what=f"the mark {mark}")

    def paused(self, job):
        return self.until(job, lambda checkup: checkup["status"] == "scheduled")

    def closed(self, job):
        """The last checkup, once nothing more is to run for the job."""
        self.end(job)
        wait_for(lambda: self.redis.client.zscore("passoff:closing", job) != 0, what="the closing")
        return self.checkup(job)

    def cancel(self, job):
        return self.http.post(f"/jobs/{job}/cancel").raise_for_status().json()

    def problem(self, job):
        return {row["id"]: row["problem"] for row in self.http.get("/status").json()["closing"]["jobs"]}.get(job)

    def start(self, *options, **env):
        return self.worker(FUNCTIONS, *options, **env)

    def deploy(self, gate, **env):
        """Stops the worker while a step waits at `gate`, lets that step end, and starts another."""
        old = self.workers[-1]
        old.popen.terminate()
        wait_for(lambda: not self.redis.client.keys("passoff:serves:*"), what="the worker to drain")
        self.open_gate(gate)
        assert old.popen.wait(30) == 0
        return self.start(**env)
