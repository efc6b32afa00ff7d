"""Runs the gateway on uvicorn."""

import gc
import logging
import math
import resource
import signal
import socket
from contextlib import suppress
from functools import partial
from typing import cast

import uvicorn

from passoff.model.settings import Settings
from passoff.process import logs
from passoff.store import Store
from passoff_gateway.app import create_app
from passoff_gateway.auth.token import load_token
from passoff_gateway.connections import Connections, Guarded
from passoff_gateway.gateway import Gateway


class DrainingServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, connections: Connections) -> None:
        super().__init__(config)
        self._connections = connections

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            self._connections.close_overdue()
        return await super().on_tick(counter)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # A full collection that walks all that was imported holds every request up for tens of milliseconds.
        gc.freeze()
        gc.set_threshold(20_000)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._connections.gateway.waits.end_all()
        await super().shutdown(sockets)


def _allow_many_connections() -> None:
    """Each watcher holds one, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def serve(settings: Settings, host: str, port: int) -> None:
    """Serve until SIGTERM or SIGINT, answer the requests in flight, and return."""
    logs.configure(settings)
    _allow_many_connections()
    # Anyone can make it warn, of a malformed request for one, as often as they like.
    logging.getLogger("uvicorn.error").addFilter(lambda record: record.levelno != logging.WARNING)
    gateway = Gateway(Store(settings), load_token(settings))
    connections = Connections(gateway)
    config = uvicorn.Config(
        create_app(gateway),
        host=host,
        port=port,
        interface="asgi3",
        loop="uvloop",
        http=cast(type[Guarded], partial(Guarded, connections)),
        ws="none",
        lifespan="on",
        log_config=None,
        log_level="warning",
        access_log=False,  # A path holds a job's id, which is the key to that job.
        forwarded_allow_ips=list(settings.trusted_proxies),
        server_header=False,
        timeout_keep_alive=75,  # Longer than a proxy keeps an idle connection, so that the proxy closes first.
        timeout_graceful_shutdown=math.ceil(settings.grace),
    )
    server = DrainingServer(config, connections)
    # uvicorn raises the signal again once it has drained, and the default handlers would turn that into a failure.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    server.run()
