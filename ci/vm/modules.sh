#!/usr/bin/env bash
# Builds odl_tb5.ko, tbsim.ko and odl_fakegpu.ko for a test kernel, in VM_BUILD or build/vm/KERNEL.
# Further arguments go to Kbuild.
# Each is built alone, so odl_tb5.ko is linked against the real thunderbolt.ko, as it is when it ships.
set -euo pipefail

name=${1:?usage: modules.sh KERNEL [MAKE_ARGUMENT...]}
cd "$(dirname "$0")/../.."
kernel=$(ci/vm/kernel.sh "$name")
out=$PWD/${VM_BUILD:-build/vm/$name}
mkdir -p "$out"
exec 9>"$out/lock"
flock 9

# Before 6.13 Kbuild writes beside the sources, so each kernel gets a tree of links to them.
find "$out" -xtype l -delete
find module -type f \( -name '*.[ch]' -o -name '*.sh' -o -name Kbuild -o -name Makefile \) ! -name '*.mod.c' |
	while read -r file; do
		[[ -L $out/$file ]] || { mkdir -p "$out/${file%/*}" && ln -sr "$file" "$out/$file"; }
	done

unset MAKEFLAGS CFLAGS
for dir in module module/tbsim module/test/fakegpu; do
	[[ -f $dir/Kbuild || -f $dir/Makefile ]] || continue
	make -s -j"$(nproc)" -C "$kernel/build" M="$out/$dir" CONFIG_DEBUG_INFO_BTF_MODULES= \
		KCFLAGS=-Werror "${@:2}" modules >&2
done
