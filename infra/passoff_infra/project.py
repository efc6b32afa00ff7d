"""Passoff's own project files, such as the compose file, wherever Passoff is installed."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

# A wheel carries them inside this package, laid out as in the checkout: see `force-include` in pyproject.toml.
BUNDLED = _PACKAGE / "bundled"
ROOT = BUNDLED if BUNDLED.is_dir() else _PACKAGE.parents[1]
REDIS_CONF = ROOT / "infra" / "docker" / "redis.conf"
APP_IGNORE = ROOT / "infra" / "docker" / "app.dockerignore"

DEPLOY_FOLDER = "passoff-deploy"
"""In an app: the files from which its images are built."""
