#!/usr/bin/env bash
# Copies build/ to a prefix, and links it into the directories that libfabric and libibverbs search.
# It lists what it made in the prefix, so that uninstall removes exactly that, with no build.
set -euo pipefail
shopt -s nullglob
umask 022

prefix=${ODL_PREFIX:?PREFIX is empty}
prefix=$(realpath --canonicalize-missing --no-symlinks -- "${prefix/#\~/$HOME}")
prefix=${prefix%/}
destdir=${ODL_DESTDIR:-}
system_libdir=${ODL_SYSTEM_LIBDIR:-}
manifest=$destdir$prefix/share/odl/installed
made=()

fail() {
	echo "install.sh: $1" >&2
	exit 1
}

make_directory() {
	[[ -z $1 || -d $destdir$1 ]] && return
	make_directory "${1%/*}"
	mkdir "$destdir$1"
	made+=("$1")
}

# copy SOURCE PATH replaces the file and does not write into it: running jobs have it mapped.
copy() {
	make_directory "${2%/*}"
	cp --no-dereference --remove-destination --no-target-directory -- "$1" "$destdir$2"
	[[ -L $1 ]] || chmod u=rwX,go=rX "$destdir$2"
	made+=("$2")
}

# link PATH DIRECTORY
link() {
	[[ $destdir$2 -ef $destdir${1%/*} ]] && return
	make_directory "$2"
	ln --symbolic --force -- "$1" "$destdir$2/"
	made+=("$2/${1##*/}")
}

register() {
	if [[ -z $destdir && ! -w $system_libdir ]]; then
		echo "Only root can link odl into $system_libdir, so start jobs with 'odl run'."
		return
	fi
	link "$prefix/lib/libfabric/libodl-fi.so" "$system_libdir/libfabric"
	local plugin
	for plugin in build/lib/libibverbs/*.so; do
		link "$prefix/${plugin#build/}" "$system_libdir/libibverbs"
	done
	link "$prefix/share/odl/odl_tb5.driver" /etc/libibverbs.d
	[[ $destdir ]] || PATH=$PATH:/sbin ldconfig
}

remove() {
	local path
	# Python leaves what it has compiled beside the package.
	rm -rf -- "$destdir$prefix/lib/odl/python/odl_tb5/__pycache__"
	while IFS= read -r path; do
		if [[ -L $destdir$path ]]; then
			# An installation in another prefix may have taken the link over.
			[[ $(readlink "$destdir$path") == @("$prefix"/*|[^/]*) ]] && rm -- "$destdir$path"
		elif [[ -d $destdir$path ]]; then
			directories+=("$destdir$path")
		else
			rm -f -- "$destdir$path"
		fi
	done < <(tac "$manifest")
	rm -- "$manifest"
	((${#directories[@]} == 0)) || rmdir --ignore-fail-on-non-empty -- "${directories[@]}"
}

directories=()
if [[ $1 == uninstall ]]; then
	[[ -f $manifest ]] || fail "odl is not installed in $destdir$prefix: give the PREFIX that it was installed with"
	remove
	[[ $destdir || ! $system_libdir || ! -w $system_libdir ]] || PATH=$PATH:/sbin ldconfig
	exit
fi

[[ $prefix != *[:\;$'\n']* ]] || fail "a library search path cannot hold a colon, a semicolon or a new line, so PREFIX cannot"
[[ ! $destdir$prefix -ef build ]] || fail "PREFIX is the build directory"
[[ -f build/bin/odl && -f build/lib/libodl_tb5.so ]] || fail "nothing is built: run make first, without sudo"
[[ -z $destdir ]] || mkdir -p "$destdir"
[[ ! -f $manifest ]] || remove
make_directory "$prefix/share/odl"
trap 'printf "%s\n" "${made[@]}" >"$manifest"' EXIT
while IFS= read -r file; do
	copy "$file" "$prefix/${file#build/}"
done < <(find build/{bin,lib,includ[e],share} ! -type d ! -name '*.pyc' | sort)
copy build/etc/libibverbs.d/odl_tb5.driver "$prefix/share/odl/odl_tb5.driver"
for file in LICENSE README.m[d] docs/*.{md,png} docs/internals/*.md; do
	copy "$file" "$prefix/share/doc/odl/$file"
done
[[ -z $system_libdir ]] || register
echo "Installed odl in $destdir$prefix."
