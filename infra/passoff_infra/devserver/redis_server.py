"""A Redis that only this user can reach: no port, and a socket in a closed folder."""

import os
import shutil
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

from passoff_infra.devserver.process import Process
from passoff_infra.errors import CommandError
from passoff_infra.project import REDIS_CONF

# A socket's path must fit in 108 bytes on Linux and in 104 on macOS.
_LONGEST_SOCKET_PATH = 100
_INSTALLERS = {
    "brew": "brew install redis",
    "dnf": "sudo dnf install valkey",
    "pacman": "sudo pacman -S valkey",
}


def find_server() -> str:
    if server := shutil.which("redis-server") or shutil.which("valkey-server"):
        return server
    known = (command for tool, command in _INSTALLERS.items() if shutil.which(tool))
    install = next(known, "sudo apt-get install redis-server")
    raise CommandError(f"Neither redis-server nor valkey-server is on PATH. Install one with: {install}")


def start_redis(server: str, folder: Path, lock: int, cleanup: ExitStack) -> tuple[Process, str]:
    """Start Redis on the data in `folder`, and return it with its URL once it has loaded that data."""
    folder.mkdir(mode=0o700, exist_ok=True)
    folder.chmod(0o700)
    path = folder / "redis.sock"
    if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
        # Not TMPDIR, which can be just as deep.
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="passoff-", dir="/tmp"))) / path.name
    listen = ["--port", "0", "--unixsocket", str(path), "--unixsocketperm", "700"]
    # Redis holds the lock too, so that two servers can never write to one append-only file.
    process = Process(
        "Redis",
        [server, str(REDIS_CONF), "--dir", str(folder), *listen],
        patience=30,
        log=folder / "redis.log",
        keep_open=[lock],
    )
    cleanup.callback(process.stop)
    process.wait_until(lambda: _answers(path))
    return process, f"unix://{quote(str(path))}"


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        try:
            connection.connect(str(path))
            connection.sendall(b"PING\r\n")
            return connection.recv(64).startswith(b"+PONG")
        except OSError:
            return False
