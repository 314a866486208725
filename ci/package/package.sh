#!/usr/bin/env bash
# usage: package.sh NFPM GOARCH MODULE_SOURCE...
# Writes a .deb and an .rpm of user space, of the desktop's programs and of the module's source to build/dist.
set -euo pipefail
umask 022

nfpm=$1
export ODL_ARCH=$2
here=$PWD/ci/package
dist=$PWD/build/dist
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf "$dist"
mkdir -p "$dist"

# pack NAME FORMAT DIRECTORY packs DIRECTORY/root.
pack() { (cd "$3" && "$nfpm" package --config "$here/$1.yaml" --packager "$2" --target "$dist"); }

ODL_GLIBC=$(find build/bin build/lib -type f \( -name '*.so' -o -perm -u+x \) -exec objdump -p {} + | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -n 1)
export ODL_GLIBC

# move_desktop FROM TO moves the desktop's files to a root of their own, so that servers need none of them.
move_desktop() {
	local file
	for file in $ODL_DESKTOP_FILES; do
		file=usr/${file#build/}
		mkdir -p "$2/${file%/*}"
		mv "$1/$file" "$2/$file"
		(cd "$1" && rmdir --parents --ignore-fail-on-non-empty "${file%/*}")
	done
}

declare -A system_libdir=([deb]=/usr/lib/$(uname -m)-linux-gnu [rpm]=/usr/lib64)
for format in deb rpm; do
	root=$stage/$format/root
	ODL_PREFIX=/usr ODL_DESTDIR=$root ODL_SYSTEM_LIBDIR=${system_libdir[$format]} "$here/install.sh" install >/dev/null
	rm "$root/usr/share/odl/installed"
	gzip -9n "$root"/usr/share/man/man1/*.1
	ln -s odl-client.1.gz "$root/usr/share/man/man1/odl_tb5_cli.1.gz"
	desktop=$stage/desktop-$format
	move_desktop "$root" "$desktop/root"
	if [[ $format == deb ]]; then
		install -D -m 644 LICENSE "$desktop/root/usr/share/doc/odl-desktop/copyright"
		mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
		mv "$root"/usr/share/doc/odl/{LICENSE,copyright}
	fi
	cp "$here"/service-{before,add,remove}.sh "$stage/$format"
	pack odl "$format" "$stage/$format"
	pack odl-desktop "$format" "$desktop"
done

ODL_DESTDIR=$stage/dkms/root "$here/module.sh" install "${@:3}"
for script in dkms-add.sh dkms-remove.sh; do
	sed "s/\${ODL_VERSION:?}/$ODL_VERSION/" "$here/$script" >"$stage/dkms/$script"
done
pack odl-dkms deb "$stage/dkms"
pack odl-dkms rpm "$stage/dkms"
