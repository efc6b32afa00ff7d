"""The `PASSOFF_*` environment variables."""

from base64 import b64decode
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import parse_qs, urlsplit

from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BeforeValidator,
    Field,
    SecretBytes,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from redis.connection import parse_url

from passoff.model.languages import language_code


class BadSetting(Exception):
    """A setting is malformed. The message names it and the fix."""


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _as_browsers_send(origin: str) -> str:
    if origin == "*":
        return origin
    url = AnyHttpUrl(origin)
    if url.path != "/" or url.query or url.username or "*" in origin:
        raise ValueError("An origin is a scheme, a host and a port.")
    return str(url).removesuffix("/")


def _check_redis_url(url: str) -> str:
    parse_url(url)  # type: ignore[no-untyped-call]
    return url


def _check_network(address: str) -> str:
    return address if address == "*" else str(ip_network(address, strict=False))


def _check_files(place: str) -> str:
    url = urlsplit(place)
    if "://" in place and (
        url.scheme != "s3" or not url.hostname or parse_qs(url.query).keys() - {"endpoint", "region"}
    ):
        raise ValueError("Not an S3 URL.")
    return place


def _check_history(url: str) -> str:
    """Returns it as SQLAlchemy reads it. A path is made absolute, like the others."""
    scheme, _, rest = url.strip().partition("://")
    if scheme in ("postgresql", "postgres", "postgresql+psycopg"):
        _ = urlsplit(url).port
        return f"postgresql+psycopg://{rest}"
    if scheme != "sqlite" or not rest.startswith("/") or rest in ("/", "/:memory:") or "?" in rest:
        raise ValueError("Not a database that lasts.")
    return f"sqlite:///{Path(rest[1:]).expanduser().absolute()}"


def _webhook_key(secret: str) -> bytes:
    return b64decode(secret.strip().removeprefix("whsec_"), validate=True)


Origins = Annotated[frozenset[Annotated[str, AfterValidator(_as_browsers_send)]], NoDecode, BeforeValidator(_split)]
Networks = Annotated[tuple[Annotated[str, AfterValidator(_check_network)], ...], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    """Each field's description finishes the sentence "It must be …", shown when the value is refused."""

    model_config = SettingsConfigDict(env_prefix="PASSOFF_", env_ignore_empty=True, frozen=True)

    redis_url: Annotated[str, AfterValidator(_check_redis_url)] = Field(
        default="redis://127.0.0.1:6379",
        repr=False,
        description="a URL such as redis://:password@host:6379/0, rediss://host:6380 or unix:///path/redis.sock",
    )
    url: AnyHttpUrl | None = Field(default=None, description="the gateway's URL, such as http://127.0.0.1:8000")
    public_url: AnyHttpUrl | None = Field(
        default=None, description="the gateway's address as people see it, such as https://example.com/forms"
    )
    data: Path = Field(default=Path(".passoff"), description="a folder")
    token: SecretStr | None = Field(default=None, description="a secret")
    webhook_secret: Annotated[SecretBytes, BeforeValidator(_webhook_key), Field(min_length=24)] | None = Field(
        default=None,
        description="whsec_ and at least 24 random bytes in base64: `echo whsec_$(openssl rand -base64 32)`",
    )
    log_format: Literal["text", "json"] = Field(default="text", description="text or json")
    files: Annotated[str, AfterValidator(_check_files)] | None = Field(
        default=None,
        repr=False,
        description="a folder, or a URL such as s3://KEY:SECRET@bucket/prefix?endpoint=URL&region=R",
    )
    history: Annotated[str, AfterValidator(_check_history)] | None = Field(
        default=None,
        repr=False,
        description="a URL such as sqlite:///relative.db, sqlite:////absolute.db or postgresql://USER:PASSWORD@host/db",
    )
    origins: Origins = Field(
        default=frozenset(),
        description="a list of sites with no paths, such as https://example.com,http://localhost:3000",
    )
    trusted_proxies: Networks = Field(
        default=("127.0.0.1", "::1"), description="a list of addresses or networks, such as 10.0.0.5,172.16.0.0/12"
    )
    language: Annotated[str, AfterValidator(language_code)] = Field(
        default="en", description="a language's code, such as de or pt-BR"
    )
    theme: Path | None = Field(default=None, description="a folder")
    rate_limit: int = Field(default=600, ge=0, description="a number of posts a minute, or 0 for no limit")
    address_jobs: int = Field(default=1000, ge=0, description="a number of jobs, or 0 for no limit")
    address_mib: int = Field(default=1024, ge=0, description="a number of MiB, or 0 for no limit")
    backlog: int = Field(default=100_000, ge=1, description="a number of jobs, from 1 up")
    cron: bool = Field(default=True, description="true or false")
    lease: float = Field(default=10, ge=1, le=3600, description="a number of seconds from 1 to 3600")
    idle: float = Field(default=60, ge=0, le=86400, description="a number of seconds from 0 to 86400")
    growth: int = Field(default=512, ge=1, description="a number of MiB, from 1 up")
    db_connections: int = Field(default=20, ge=1, le=1000, description="a number of connections from 1 to 1000")
    grace: float = Field(default=25, ge=0, le=86400, description="a number of seconds from 0 to 86400")

    @field_validator("data", "files")
    @classmethod
    def _anchor(cls, place: Path | str | None) -> Path | str | None:
        """A handler may call `os.chdir`."""
        return place if not place or "://" in str(place) else type(place)(Path(place).absolute())

    @property
    def history_file(self) -> Path | None:
        is_sqlite = self.history and self.history.startswith("sqlite:")
        return Path(str(self.history).removeprefix("sqlite:///")) if is_sqlite else None


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        names = dict.fromkeys(str(problem["loc"][0]) for problem in error.errors())
        # The value stays out of the message, as it may hold a password.
        lines = [f"PASSOFF_{name.upper()} must be {Settings.model_fields[name].description}." for name in names]
        raise BadSetting("\n".join(lines)) from None
