"""The app that the scaler belongs to, learnt from the scaler's own container."""

import os
import re
import socket
from dataclasses import dataclass
from zlib import crc32

from docker.errors import NotFound

from docker import APIClient
from passoff.model.settings import Settings
from passoff_infra.errors import CommandError

APP, FOLDER, VERSION = "passoff.app", "passoff.folder", "passoff.version"
"""The labels on the scaler's containers. It touches no other."""


@dataclass(frozen=True)
class Place:
    app: str
    image: str
    """Passoff's own image, on which functions' images are built."""
    network: str
    files: str | None
    """The volume or host folder that holds PASSOFF_FILES."""
    environment: dict[str, str]

    def name(self, folder: str) -> str:
        """Fit for an image and a container. Where that changes a name, hex digits keep it apart from its like."""
        plain = "-".join(re.findall("[a-z0-9]+", f"{self.app} fn {folder}".lower()))
        is_unchanged = re.fullmatch("[a-z0-9]+", self.app + folder)
        return plain if is_unchanged else f"{plain}-{crc32(os.fsencode(f'{self.app}/{folder}')):08x}"


def find_place(api: APIClient, settings: Settings, app: str | None) -> Place:
    try:
        own = api.inspect_container(socket.gethostname())
    except NotFound:
        raise CommandError(
            "The scaler runs in a container, and gives functions its own image, network and files volume. "
            "Start it with `docker compose up`. `passoff dev` runs every function without it."
        ) from None
    app = app or own["Config"]["Labels"].get("com.docker.compose.project")
    if not app:
        raise CommandError("Name the app with --app. Two apps on one engine need different names.")
    mount = next((each for each in own["Mounts"] if each["Destination"] == settings.files), None)
    environment = {name: value for name, value in os.environ.items() if name.startswith("AWS_")} | {
        "PASSOFF_REDIS_URL": settings.redis_url,
        "PASSOFF_FILES": settings.files or "/tmp/files",
        "PASSOFF_PUBLIC_URL": str(settings.public_url or ""),
        "PASSOFF_LEASE": str(settings.lease),
        "PASSOFF_BACKLOG": str(settings.backlog),
        "PASSOFF_GROWTH": str(settings.growth),
        "PASSOFF_CRON": str(settings.cron),
        "PASSOFF_LOG_FORMAT": settings.log_format,
        "PASSOFF_DATA": "/tmp",
        # Scaling down waits for the longest step. Only the scaler's own stop cuts that short.
        "PASSOFF_GRACE": "86400",
    }
    network = next(iter(own["NetworkSettings"]["Networks"]))
    return Place(app, own["Image"], network, mount and (mount.get("Name") or mount["Source"]), environment)
