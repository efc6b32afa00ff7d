#!/bin/sh
# Installs those of the named programs that are missing, with apt or brew, and says so first.
#
#   infra/install-missing.sh redis chromium firefox nginx mmdebstrap postgresql luacheck
set -eu
PATH=$PATH:/usr/sbin

has() {
    for program; do
        if command -v "$program" >/dev/null; then return 0; fi
    done
    return 1
}

is_missing() {
    case $1 in
    redis) ! has redis-server valkey-server ;;
    chromium) ! has chromium chromium-browser /Applications/Chromium.app/Contents/MacOS/Chromium ;;
    firefox) ! has firefox firefox-esr /Applications/Firefox.app/Contents/MacOS/firefox ;;
    # On Debian the container tests make their own base image with it. Elsewhere they use the official images.
    mmdebstrap) has docker && grep -qsx ID=debian /etc/os-release && ! has mmdebstrap ;;
    # Debian keeps the server's programs off the PATH.
    postgresql) ! has initdb /usr/lib/postgresql/*/bin/initdb ;;
    *) ! has "$1" ;;
    esac
}

missing=
for name; do
    if is_missing "$name"; then missing="$missing $name"; fi
done
[ -n "$missing" ] || exit 0

if has apt-get; then
    packages=$(echo "$missing" | sed 's/redis/redis-server/; s/luacheck/lua-check/; s/mmdebstrap/mmdebstrap uidmap/')
    if grep -qsx ID=debian /etc/os-release; then packages=$(echo "$packages" | sed 's/firefox/firefox-esr/'); fi
    sudo=$([ "$(id -u)" = 0 ] || echo "sudo ")
    echo "Missing:$missing. Installing with: ${sudo}apt-get install$packages"
    $sudo apt-get update -qq || echo "Some package lists could not be updated. Trying the install anyway."
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
elif has brew; then
    echo "Missing:$missing. Installing with: brew install$missing"
    brew install $missing
else
    echo "Missing:$missing. There is no apt or brew here: install them with your package manager, then try again." >&2
    exit 1
fi
