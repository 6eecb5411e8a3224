#!/bin/sh
# Installs the Debian packages that the QEMU guest is made of, if any is missing.
set -eu

set -- qemu-system-x86 linux-image-cloud-amd64 systemd udev kmod mdadm xfsprogs e2fsprogs

if [ ! -f /etc/debian_version ] || [ "$(dpkg --print-architecture)" != amd64 ]; then
    echo "The RAID tests need Debian on amd64, with: $*" >&2
    exit 0 # the tests themselves skip, or fail in CI
fi
if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed)" = $# ]; then
    exit 0
fi

echo "Installing with apt: $*"
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
$as_root apt-get update -qq
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
