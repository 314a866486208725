#!/usr/bin/env bash
# Installs the module's source for DKMS, with its udev rule. Under DESTDIR it only lays out the files.
set -euo pipefail
umask 022

here=$(dirname "$0")
destdir=${ODL_DESTDIR:-}
source_dir=$destdir/usr/src/odl_tb5-${ODL_VERSION:?}
rule=$destdir/usr/lib/udev/rules.d/71-odl-tb5.rules

if [[ -z $destdir ]] && ! command -v dkms >/dev/null; then
	echo "module.sh: this needs root, and dkms installed" >&2
	exit 1
fi

[[ $destdir ]] || sh "$here/dkms-remove.sh"
rm -rf "$source_dir" "$rule"
[[ $1 == install ]] || exit 0

install -D -m 644 -t "$source_dir" "${@:2}"
install -D -m 644 -t "$source_dir/uapi" module/uapi/*.h
sed "s/#MODULE_VERSION#/$ODL_VERSION/" module/dkms.conf >"$source_dir/dkms.conf"
install -D -m 644 module/71-odl-tb5.rules "$rule"
[[ $destdir ]] || sh "$here/dkms-add.sh"
