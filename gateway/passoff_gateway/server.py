"""Runs the gateway on uvicorn."""

import gc
import math
import resource
import signal
import socket
from contextlib import suppress

import uvicorn

from passoff.model.settings import Settings
from passoff.process import logs
from passoff.store import Store
from passoff_gateway.app import create_app
from passoff_gateway.auth.token import load_token
from passoff_gateway.gateway import Gateway
from passoff_gateway.protocol import JoiningProtocol


class DrainingServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, gateway: Gateway) -> None:
        super().__init__(config)
        self.gateway = gateway

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # A full collection that walks all that was imported holds every request up for tens of milliseconds.
        gc.freeze()
        gc.set_threshold(20_000)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.gateway.waits.end_all()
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
    gateway = Gateway(Store(settings), load_token(settings))
    config = uvicorn.Config(
        create_app(gateway),
        host=host,
        port=port,
        loop="uvloop",
        http=JoiningProtocol,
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
    server = DrainingServer(config, gateway)
    # uvicorn raises the signal again once it has drained, and the default handlers would turn that into a failure.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    server.run()
