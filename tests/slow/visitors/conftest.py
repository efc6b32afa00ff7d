"""One address does its worst, while another posts all along."""

import resource
import socket
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.stack import Stack

SITE = Path(__file__).with_name("functions")
MIB = 2**20


class Site(Stack):
    def visitor(self, address):
        """As it would come through a proxy."""
        return httpx.Client(base_url=self.url, headers={"X-Forwarded-For": address}, timeout=30, trust_env=False)

    def connect(self, sockets: ExitStack, data=b""):
        connection = sockets.enter_context(socket.create_connection(("127.0.0.1", self.gateways[0].port), timeout=60))
        connection.sendall(data)
        return connection

    @contextmanager
    def unharmed(self, growth=100 * MIB, uploads=True):
        """The neighbour's posts all succeed, and the gateway grows by no more than so much."""
        gateway, done, statuses = psutil.Process(self.gateways[0].pid), threading.Event(), []
        sizes = [gateway.memory_info().rss]

        def post_all_along():
            with self.visitor("198.51.100.1") as neighbour:
                while True:
                    was_done = done.wait(0.3)
                    statuses.append(neighbour.post("/f/note", data={"text": "Hello"}).status_code)
                    if uploads:
                        statuses.append(neighbour.post("/f/picture", files={"file": ("a", b"x" * 5000)}).status_code)
                    sizes.append(gateway.memory_info().rss)
                    if was_done:
                        return statuses.append("done")

        (thread := threading.Thread(target=post_all_along)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        assert set(statuses) == {202, "done"}
        assert max(sizes) - sizes[0] < growth


@pytest.fixture
def site():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 20_000), hard))
    # The rate limit would only make the same flood take longer.
    with Site(PASSOFF_RATE_LIMIT="0") as stack:
        yield stack
