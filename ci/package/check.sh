#!/usr/bin/env bash
# usage: check.sh DIST
# Installs the .debs in a clean Debian 12 root, uses them, and removes them. It needs root and
# debootstrap. The root is cached; each run works on a copy, with no network but loopback.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

dist=$(realpath "${1:?usage: check.sh DIST}")
base=${ODL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/odl}/debian-root
wanted=(libfabric-bin openmpi-bin ibverbs-utils iproute2 systemd dkms linux-headers-amd64 python3-numpy dbus-x11 dbus-user-session desktop-file-utils)

if ((EUID != 0)) || ! command -v debootstrap >/dev/null; then
	echo "check.sh: this needs root and debootstrap" >&2
	exit 77
fi
if [[ $(cat "$base.done" 2>/dev/null) != "${wanted[*]}" ]]; then
	[[ -x $base/usr/bin/apt-get && ! -d $base/debootstrap ]] || debootstrap --variant=minbase bookworm "$base"
	chroot "$base" apt-get -qq update
	DEBIAN_FRONTEND=noninteractive chroot "$base" apt-get -qq install --yes --no-install-recommends "${wanted[@]}"
	chroot "$base" apt-get clean
	echo "${wanted[*]}" >"$base.done"
fi

root=$(mktemp -d "$base.XXXXXX")
trap 'rm -rf --one-file-system "$root"' EXIT
cp -a "$base/." "$root"
cp "$dist"/*.deb "$(dirname "$0")/check-in-root.sh" "$root/tmp"
# The mounts belong to the new namespace, so they are gone before the copy is deleted.
timeout 20m unshare --mount --net --uts --pid --fork --kill-child \
	env -i PATH=/usr/sbin:/usr/bin HOME=/root "$(command -v chroot)" "$root" bash /tmp/check-in-root.sh
