#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: makes the host's files, read-only, the root, and hands over to guest.sh.
set -e
/bin/busybox --install -s /bin

for module in /modules/*.ko; do
	[ ! -f "$module" ] || insmod "$module"
done
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
mkdir /share
mount -t 9p -o trans=virtio,version=9p2000.L share /share
# shellcheck source=/dev/null
. /share/settings

mount --bind /host /root
mount -t proc proc /root/proc
mount -t sysfs sysfs /root/sys
mount -t debugfs debugfs /root/sys/kernel/debug
mount -t devtmpfs devtmpfs /root/dev
mkdir /root/dev/shm /root/dev/pts
mount -t devpts devpts /root/dev/pts
for dir in /tmp /run /dev/shm; do
	mount -t tmpfs tmpfs "/root$dir"
done
# The checkout and the cache may lie under /tmp, which was just covered.
for dir in "$REPO" "$ODL_CACHE"; do
	[ -d "/root$dir" ] || { mkdir -p "/root$dir" && mount --bind "/host$dir" "/root$dir"; }
done
mkdir /root/run/share /root/run/host
mount --bind /share /root/run/share
mount --bind /host /root/run/host
exec chroot /root /bin/bash "$REPO/ci/vm/guest.sh"
