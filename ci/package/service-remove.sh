#!/bin/sh
# Stops and disables odl.service when the package is removed, and not when it is upgraded.
set -eu
# Python leaves what it has compiled beside the package.
rm -rf /usr/lib/odl/python/odl_tb5/__pycache__
command -v systemctl >/dev/null || exit 0

# dpkg passes "remove". rpm passes the number of versions that will be left.
[ "$1" = remove ] || [ "$1" = 0 ] || exit 0
[ ! -d /run/systemd/system ] || systemctl stop odl.service || true
systemctl disable odl.service || true
