"""Builds a folder's image, and reads its catalog."""

import hashlib
import io
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from docker.errors import APIError, NotFound
from pydantic import TypeAdapter

from docker import APIClient
from passoff.model.spec import FunctionSpec
from passoff.worker.folders import own_environment
from passoff_infra.errors import CommandError
from passoff_infra.scaler.containers import Containers, plain_lines
from passoff_infra.scaler.place import Place
from passoff_infra.scaler.source import OUR_DOCKERFILE, build_context

log = logging.getLogger("passoff.scaler")

_SPECS = TypeAdapter(list[FunctionSpec])


@dataclass(frozen=True)
class Version:
    """An image with its `.env`."""

    image: str
    """Its id."""
    environment: dict[str, str]
    specs: list[FunctionSpec]

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(repr((self.image, sorted(self.environment.items()))).encode()).hexdigest()[:8]


class Images:
    def __init__(self, api: APIClient, place: Place, containers: Containers) -> None:
        self._api, self._place, self._containers = api, place, containers

    def build(self, folder: Path, show: Callable[[str], None], known: Version | None) -> Version:
        """Raises `CommandError` with the cause."""
        context, digest = build_context(folder, self._place.image)
        tag, base = f"{self._place.name(folder.name)}:{digest}", self._place.image
        if not self._id_of(tag):
            if (folder / "Dockerfile").exists():
                self._build(folder, context, "Dockerfile", base := f"{tag}-base", {}, show)
            self._build(folder, context, OUR_DOCKERFILE, tag, {"BASE": base}, show)
        image = self._id_of(tag) or tag
        is_known = known is not None and (known.image, known.environment) == (image, own_environment(folder))
        return known if known and is_known else self._describe(folder, image)

    def last_good(self, folder: Path) -> Version | None:
        """A tag remembers it, so it outlasts the scaler."""
        image = self._id_of(f"{self._place.name(folder.name)}:good")
        return self._describe(folder, image) if image else None

    def mark_good(self, folder: str, version: Version) -> None:
        self._api.tag(version.image, self._place.name(folder), "good")

    def prune(self, folder: str, keep: str | None) -> None:
        """Removes the folder's other images, but for those that are still in use."""
        name = self._place.name(folder)
        for image in self._api.images(name):
            for tag in [] if image["Id"] == keep else image["RepoTags"]:
                if tag.startswith(f"{name}:"):
                    with suppress(APIError):
                        self._api.remove_image(tag)

    def _id_of(self, tag: str) -> str | None:
        with suppress(NotFound):
            return str(self._api.inspect_image(tag)["Id"])  # type: ignore[no-untyped-call]
        return None

    def _build(
        self,
        folder: Path,
        context: bytes,
        recipe: str,
        tag: str,
        arguments: dict[str, str],
        show: Callable[[str], None],
    ) -> None:
        lines: list[str] = []
        for event in self._api.build(
            fileobj=io.BytesIO(context),
            custom_context=True,
            dockerfile=recipe,
            tag=tag,
            buildargs={"PASSOFF_IMAGE": self._place.image, **arguments},
            rm=True,
            forcerm=True,
            decode=True,
        ):
            if "error" in event:
                raise CommandError("\n".join(["The build failed.", *lines, event["error"]]))
            for line in plain_lines(event.get("stream", "")):
                if not line.startswith((" --->", "Removing intermediate")):
                    lines = [*lines[-3:], line]
                    log.info("%s: %s", folder.name, line)
                    show(line)

    def _describe(self, folder: Path, image: str) -> Version:
        environment = own_environment(folder)
        output = self._containers.describe(folder.name, image, environment)
        specs = _SPECS.validate_json(output.rpartition("\nCATALOG ")[2].partition("\n")[0])
        return Version(image, environment, [spec.model_copy(update={"folder": folder.name}) for spec in specs])
