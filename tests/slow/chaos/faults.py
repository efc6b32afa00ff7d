"""The faults. Each one mends what it broke before it returns."""

import random
import signal
import time
from contextlib import suppress

import psutil


class Faults:
    def __init__(self, stack, proxies, lease, database):
        self._stack, self._proxies, self._lease, self._database = stack, proxies, lease, database
        self.kinds = [getattr(self, name) for name in vars(Faults) if not name.startswith("_")]

    def kill_parent(self, n):
        worker = self._stack.workers[n]
        worker.signal(signal.SIGKILL)
        worker.popen.wait()
        worker.start()

    def kill_child(self, n):
        self._stack.workers[n].signal(signal.SIGKILL, parent=False, children=True)

    def kill_one_process(self, n):
        """Any one of the pool, or its template."""
        for process in random.sample(children := self._stack.workers[n].children(), min(len(children), 1)):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def kill_both(self, n):
        self._stack.workers[n].kill()
        self._stack.workers[n].start()

    def freeze(self, n):
        self._stack.freeze(self._stack.workers[n])
        time.sleep(2 * self._lease)
        self._stack.thaw(self._stack.workers[n])

    def terminate(self, n):
        assert self._stack.workers[n].stop() == 0
        self._stack.workers[n].start()

    def kill_redis(self, _):
        self._stack.redis.kill()
        time.sleep(0.5)
        self._stack.redis.start()

    def kill_database(self, _):
        self._database.kill()
        time.sleep(1.5)
        self._database.start()

    def kill_gateway(self, n):
        self._stack.gateways[n % 2].kill()
        self._stack.gateways[n % 2].start()

    def cut_connections(self, _):
        for proxy in self._proxies:
            proxy.cut()

    def cut_off(self, n):
        self._proxies[n].dark = True
        time.sleep(1.5 * self._lease)
        self._proxies[n].dark = False
