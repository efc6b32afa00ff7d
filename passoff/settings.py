"""The `PASSOFF_*` environment variables."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from passoff.store.connection import check_url


class BadSetting(Exception):
    """A setting is malformed. The message names it and the fix."""


class Settings(BaseSettings):
    """Each field's description finishes the sentence "It must be …", shown when the value is refused."""

    model_config = SettingsConfigDict(env_prefix="PASSOFF_", env_ignore_empty=True, frozen=True)

    redis_url: Annotated[str, AfterValidator(check_url)] = Field(
        default="redis://127.0.0.1:6379",
        repr=False,
        description="a URL such as redis://:password@host:6379/0, rediss://host:6380 or unix:///path/redis.sock",
    )
    data: Path = Field(default=Path(".passoff"), description="a folder")
    token: SecretStr | None = Field(default=None, description="a secret")
    lease: float = Field(default=10, ge=1, le=3600, description="a number of seconds from 1 to 3600")
    grace: float = Field(default=25, ge=0, le=86400, description="a number of seconds from 0 to 86400")


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        names = dict.fromkeys(str(problem["loc"][0]) for problem in error.errors())
        # The value stays out of the message, as it may hold a password.
        lines = [f"PASSOFF_{name.upper()} must be {Settings.model_fields[name].description}." for name in names]
        raise BadSetting("\n".join(lines)) from None
