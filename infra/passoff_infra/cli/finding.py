"""Finds the gateway that a command should talk to."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

from passoff.client import Client
from passoff.model.settings import Settings
from passoff_gateway.auth.token import load_token
from passoff_infra.devserver.data_folder import recorded_url
from passoff_infra.errors import CommandError

_COMPOSE = "http://127.0.0.1:8000"


def find_gateway(settings: Settings) -> Client | None:
    """PASSOFF_URL; or `passoff dev` on the data folder; or, given PASSOFF_TOKEN, the compose file's gateway."""
    if settings.url:
        has_token = settings.token or (settings.data / "token").exists()
        return Client(str(settings.url), load_token(settings) if has_token else None)
    if (url := recorded_url(settings.data)) and _answers(url):
        return Client(url, load_token(settings))
    return Client(_COMPOSE, load_token(settings)) if settings.token and _answers(_COMPOSE) else None


def require_gateway(settings: Settings) -> Client:
    if client := find_gateway(settings):
        return client
    raise CommandError("No gateway was found. Start `passoff dev` here, or set PASSOFF_URL and PASSOFF_TOKEN.")


def _answers(url: str) -> bool:
    address = urlsplit(url)
    with suppress(OSError), socket.create_connection((address.hostname, address.port or 80), timeout=1):
        return True
    return False
