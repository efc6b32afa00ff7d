"""The gateway's bearer token."""

import os
import secrets
import tempfile
from contextlib import suppress

from passoff.model.settings import BadSetting, Settings


def load_token(settings: Settings) -> str:
    """Return `PASSOFF_TOKEN`, or else the token in the data folder, which is made on first use."""
    if settings.token is not None:
        return settings.token.get_secret_value()
    path = settings.data / "token"
    try:
        if not path.exists():
            settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=settings.data, prefix=".token-") as draft:  # mode 0600
                draft.write(secrets.token_hex(32) + "\n")
                draft.flush()
                os.fsync(draft.fileno())
                # A link appears whole and never replaces a file, so racing processes all read the winner's token.
                with suppress(FileExistsError):
                    os.link(draft.name, path)
        token = path.read_text().strip()
    except OSError as error:
        raise BadSetting(
            f"Cannot keep the token in {path}: {error.strerror}. "
            "Set PASSOFF_DATA to a folder that you can write to, or set PASSOFF_TOKEN."
        ) from None
    if not token:
        raise BadSetting(f"{path} is empty. Delete it to have a new token made, or set PASSOFF_TOKEN.")
    return token
