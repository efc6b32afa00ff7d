#!/bin/sh
# Makes a base image for an engine that can reach no registry: Python and Redis from Debian's packages, and a wheel of
# everything that the Dockerfile installs. Builds on top of it need no network.
#
#   infra/docker/offline-base.sh passoff-base
#   PASSOFF_PYTHON_IMAGE=passoff-base PASSOFF_REDIS_IMAGE=passoff-base docker compose up --build
#
# Needs mmdebstrap, pip, and root or user namespaces. Further arguments name more wheels to include.
set -eu

image=${1:?usage: offline-base.sh IMAGE [REQUIREMENT...]}
shift
command -v mmdebstrap >/dev/null || { echo "mmdebstrap is missing: sudo apt-get install mmdebstrap" >&2; exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# For the image's Python and C library, not this machine's.
download() {
    cpu=$(uname -m)
    "${PYTHON:-python3}" -m pip download --quiet --dest "$work/wheels" --only-binary :all: --python-version 3.11 \
        --platform "manylinux_2_34_$cpu" --platform "manylinux_2_28_$cpu" --platform "manylinux2014_$cpu" "$@"
}
# pip would judge the markers by this machine's Python, and leave out what only Debian's needs.
sed "/sys_platform == 'win32'/d; s/ *;.*//" "$(dirname "$0")/../../requirements.txt" >"$work/requirements.txt"
download --no-deps -r "$work/requirements.txt"
# One at a time, since they may be two versions of one package.
for requirement in hatchling "$@"; do download "$requirement"; done

chmod -R a+rX "$work"
mmdebstrap --variant=apt --include=python3,python3-venv,redis-server,ca-certificates \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' --customize-hook="copy-in '$work/wheels' /" bookworm "$work/base.tar"
docker import \
    --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8' \
    --change 'ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels' \
    "$work/base.tar" "$image"
