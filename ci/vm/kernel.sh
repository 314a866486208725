#!/usr/bin/env bash
# Prints the directory of a test kernel, making it on first use. It holds
#   vmlinuz, initrd   what QEMU boots
#   build/            the tree that modules are built against
#   lib/modules/      the kernel's own modules
#   checkpatch/       (source only) checkpatch.pl and its word lists
# 6.1 and 6.12 are Debian's packages, unpacked and never installed. kasan is built from Debian's source.
# Exits 77 when a tool or package is missing, so that callers can skip; with CI=true that is a failure.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

name=${1:?usage: kernel.sh 6.1|6.12|kasan|source}
here=$(cd "$(dirname "$0")" && pwd)
dir=${ODL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/odl}/vm/$name

skip() {
	echo "SKIPPED: the test kernel '$name' needs $1" >&2
	[[ ${CI:-} == true ]] && exit 1
	exit 77
}

need() {
	local tool
	for tool; do command -v "$tool" >/dev/null || skip "$tool, which is not installed"; done
}

# dependency PACKAGE PATTERN: versioned names go stale, so they are found through the meta packages.
dependency() {
	apt-cache depends "$1" 2>/dev/null | awk -v want="$2" '/Depends:/ && $2 ~ want && !found++ { print $2 }' | grep . ||
		skip "Debian 12's $1, which apt does not list (run apt-get update)"
}

download() {
	(cd "$dir" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@" >&2)
}

unpack_debian() {
	local image headers common kbuild deb release
	image=$(dependency "linux-image-$1" '^linux-image-')
	headers=linux-headers-${image#linux-image-}
	common=$(dependency "$headers" '-common$')
	kbuild=$(dependency "$headers" '^linux-kbuild-')
	release=${image#linux-image-}
	download "$image" "$headers" "$common" "$kbuild"
	for deb in "$dir"/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x -C "$dir" --exclude='*/kernel/sound' --exclude='*/drivers/media'
		rm "$deb"
	done
	[[ -d $dir/lib/modules ]] || ln -s usr/lib "$dir/lib"
	ln -s "boot/vmlinuz-$release" "$dir/vmlinuz"
	ln -s "usr/src/$headers" "$dir/build"
	sed -i "s| /usr/src/| $dir/usr/src/|" "$dir/build/Makefile"
	depmod -b "$dir" "$release"
}

# unpack_source DIRECTORY [MEMBER...]
unpack_source() {
	dependency linux-source-6.12 . >/dev/null
	download linux-source-6.12
	mkdir "$1"
	dpkg-deb --fsys-tarfile "$dir"/linux-source-*.deb | tar -xO ./usr/src/linux-source-6.12.tar.xz |
		tar -xJ -C "$1" --strip-components=1 --wildcards "${@:2}"
	rm "$dir"/linux-source-*.deb
}

build_kasan() {
	need flex bison bc
	echo "kernel.sh: building a kernel with KASAN and lockdep, once; allow half an hour of CPU" >&2
	[[ -d $dir/build ]] || unpack_source "$dir/build"
	make -s -C "$dir/build" KCONFIG_ALLCONFIG="$here/kasan.config" allnoconfig >&2
	if grep ^CONFIG "$here/kasan.config" | grep -vxFf "$dir/build/.config" >&2; then
		echo "kernel.sh: Kconfig refused the options above" >&2
		exit 1
	fi
	# Every allocation records its stack. With the unwinder checked too, that is half of the guest's time.
	make -s -C "$dir/build" -j"$(nproc)" KASAN_SANITIZE_{unwind_frame,stacktrace,extable,lockdep}.o=n bzImage modules >&2
	make -s -C "$dir/build" INSTALL_MOD_PATH="$dir" modules_install >&2
	ln -sf build/arch/x86/boot/bzImage "$dir/vmlinuz"
}

# The initramfs holds just enough to mount the host's files.
make_initrd() {
	local release tree=$dir/initramfs module n=10
	release=$(basename "$dir"/lib/modules/*)
	rm -rf "$tree"
	mkdir -p "$tree"/{bin,modules,host,root}
	cp "$(command -v busybox)" "$tree/bin/busybox"
	cp "$here/initramfs.sh" "$tree/init"
	for module in $(modprobe -d "$dir" -S "$release" --show-depends -a virtio_pci 9pnet_virtio 9p |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
		xz -dcf "$module" >"$tree/modules/$n.ko"
		n=$((n + 1))
	done
	(cd "$tree" && find . | cpio --quiet -o -H newc) >"$dir/initrd.new"
	mv "$dir/initrd.new" "$dir/initrd"
	rm -rf "$tree"
}

case $name in
6.1 | 6.12 | source) recipe=1 ;;
kasan) recipe=$(cksum <"$here/kasan.config") ;;
*)
	echo "kernel.sh: no kernel is called '$name'; there are 6.1, 6.12 and kasan" >&2
	exit 2
	;;
esac

need apt-get dpkg-deb xz
[[ $name == source ]] || need depmod cpio busybox
mkdir -p "$(dirname "$dir")"
exec 9>"$dir.lock"
flock 9
if [[ $(cat "$dir/done" 2>/dev/null) != "$recipe" ]]; then
	# An interrupted kasan build carries on where it stopped.
	[[ $name == kasan && -f $dir/build/.config ]] || rm -rf "$dir"
	mkdir -p "$dir"
	case $name in
	6.1) unpack_debian amd64 ;;
	6.12) unpack_debian 6.12-amd64 ;;
	kasan) build_kasan ;;
	source) unpack_source "$dir/checkpatch" '*/scripts/'{checkpatch.pl,spelling.txt,const_structs.checkpatch} ;;
	esac
	echo "$recipe" >"$dir/done"
fi
if [[ $name != source ]] && ! cmp -s "$here/initramfs.sh" "$dir/init"; then
	if ldd "$(command -v busybox)" &>/dev/null; then skip "a static busybox (busybox-static)"; fi
	make_initrd
	cp "$here/initramfs.sh" "$dir/init"
fi
echo "$dir"
