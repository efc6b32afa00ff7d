"""This app's function containers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from docker.errors import APIError, NotFound
from docker.types import LogConfig
from requests import RequestException

from docker import APIClient
from passoff.worker.ipc import FIXED_HASHES
from passoff.worker.parking import most_parked
from passoff_infra.errors import CommandError
from passoff_infra.scaler.place import APP, FOLDER, VERSION, Place
from passoff_infra.scaler.policy import Size

DESCRIBING = "describing"
_IMPORT_SECONDS = 120
# Compose labels the images that it builds, and would take containers that inherit those labels for its own.
_NOT_COMPOSE = {"com.docker.compose.project": "", "com.docker.compose.service": ""}


@dataclass(frozen=True)
class Container:
    id: str
    name: str
    folder: str
    version: str
    state: str

    @property
    def host(self) -> str:
        return self.id[:12]

    @property
    def has_ended(self) -> bool:
        return self.state in ("exited", "dead")


def plain_lines(output: str) -> list[str]:
    return [line[:300] for line in re.sub(r"\x1b\[[0-9;]*m", "", output).splitlines() if line.strip()]


class Containers:
    def __init__(self, api: APIClient, place: Place) -> None:
        self._api, self._place = api, place

    def find(self) -> list[Container]:
        found = self._api.containers(all=True, filters={"label": [f"{APP}={self._place.app}", VERSION]})
        return [
            Container(each["Id"], each["Names"][0][1:], each["Labels"][FOLDER], each["Labels"][VERSION], each["State"])
            for each in found
            if each["Names"] and each["State"] != "removing"
        ]

    def name(self, folder: str, version: str, slot: int) -> str:
        """The engine refuses a name that is taken, so a start that is repeated makes no second container."""
        return f"{self._place.name(folder)}-{version}-{slot}"

    def start(self, name: str, folder: str, version: str, image: str, environment: dict[str, str], size: Size) -> None:
        command = ["-m", "passoff.worker.managed", "/app/functions", str(size.slots)]
        threads = 256 + 2 * size.slots + most_parked(size.slots)
        limits = {"mem_limit": size.memory, "memswap_limit": size.memory, "pids_limit": threads}
        # Unlike `--cpus`, a quota is not refused for being more than the host has.
        limits |= {"cpu_period": 100_000, "cpu_quota": round(size.cpus * 100_000)}
        try:
            self._api.start(self._create(name, folder, version, image, command, environment | FIXED_HASHES, limits))
        except APIError as error:
            if error.status_code != 409:
                raise

    def describe(self, folder: str, image: str, environment: dict[str, str]) -> str:
        """Imports the handler in a container of its own, and returns what that printed."""
        command = ["-m", "passoff.worker.describe", f"/app/functions/{folder}"]
        container = self._create(None, folder, DESCRIBING, image, command, environment, {"pids_limit": 256})
        try:
            self._api.start(container)
            try:
                code = self._api.wait(container, timeout=_IMPORT_SECONDS)["StatusCode"]
            except RequestException:
                raise CommandError(f"The import did not end within {_IMPORT_SECONDS} s.") from None
            if code:
                raise CommandError(f"The import failed. {self.last_words(container)}")
            return str(self._api.logs(container, stderr=False).decode(errors="replace"))
        finally:
            self.remove(container)

    def last_words(self, container_id: str) -> str:
        state = self._api.inspect_container(container_id)["State"]
        how = "It ran out of memory." if state["OOMKilled"] else f"It exited with code {state['ExitCode']}."
        return "\n".join([how, *plain_lines(self._api.logs(container_id, tail=4).decode(errors="replace"))])

    def ask_to_stop(self, container_id: str, *, at_once: bool = False) -> None:
        """The worker hands its jobs back at their next step. Asked again `at_once`, it does not wait for that."""
        with suppress(APIError):
            self._api.kill(container_id, "SIGTERM" if at_once else "SIGUSR1")

    def remove(self, container_id: str) -> None:
        with suppress(NotFound):
            self._api.remove_container(container_id, v=True, force=True)

    def _create(
        self,
        name: str | None,
        folder: str,
        version: str,
        image: str,
        command: list[str],
        environment: dict[str, str],
        limits: dict[str, Any],
    ) -> str:
        place = self._place
        host = self._api.create_host_config(
            binds=[f"{place.files}:{place.environment['PASSOFF_FILES']}"] if place.files else None,
            network_mode=place.network,
            init=True,
            read_only=True,
            tmpfs={"/tmp": "mode=1777"},
            cap_drop=["ALL"],
            security_opt=["no-new-privileges:true"],
            log_config=LogConfig(type="json-file", config={"max-size": "10m", "max-file": "2"}),
            **limits,
        )
        created = self._api.create_container(
            image,
            command,
            entrypoint=["python3", "-P"],
            name=name,
            user="10001:10001",
            environment={"HOME": "/tmp", "PYTHONUNBUFFERED": "1"} | environment | place.environment,
            labels={APP: place.app, FOLDER: folder, VERSION: version, **_NOT_COMPOSE},
            working_dir="/app",
            healthcheck={"test": ["NONE"]},
            host_config=host,
        )
        return str(created["Id"])
