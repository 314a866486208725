#!/usr/bin/env bash
# What check.sh runs inside the clean root.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2' ERR
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
ip link set lo up
hostname localhost
cd /tmp

# dkms makes its signing key, and depmod its indexes, on first use.
files() {
	find /etc /usr /var/lib/dkms -xdev ! -name 'modules.*' ! -name 'mok.*' ! -name '*-' ! -name ld.so.cache | sort
}
passed() { echo "ok: $1"; }
job=(mpirun -n 2 --oversubscribe --mca oob_tcp_if_include lo /usr/lib/odl/mpi-probe libmpi.so.40)

files >before
apt-get -qq install --yes --no-install-recommends ./odl_*.deb
fi_info -p odl | grep 'provider: odl'
passed "libfabric finds the provider with no variable"

[[ $(systemctl is-enabled odl.service) == enabled ]]
systemd-analyze verify --man=no odl.service
systemctl disable odl.service
dpkg --install ./odl_*.deb
[[ $(systemctl is-enabled odl.service || true) == disabled ]]
# Release 420f967 had no service.
rm /usr/lib/systemd/system/odl.service
dpkg --install ./odl_*.deb
[[ $(systemctl is-enabled odl.service) == enabled ]]
passed "the package enables odl.service where it is new, and an upgrade keeps the owner's choice"

mkdir asked unasked
ODL_STATS=$PWD/asked odl run -- "${job[@]}"
[[ $(grep -lP '"rx_bytes": *\d{6,}' asked/*.json | wc -l) == 2 ]]
passed "odl run sends an MPI job through odl"

LD_DEBUG=files LD_DEBUG_OUTPUT=$PWD/unasked/loaded "${job[@]}"
LD_DEBUG=files LD_DEBUG_OUTPUT=$PWD/unasked/loaded fi_info >/dev/null
grep -rq 'libodl-fi\.so' unasked
if grep -r 'libodl_tb5\.so' unasked; then false; fi
passed "a job that did not ask for odl starts no Go runtime"

ODL_STATS=$PWD/stored odl bridge --no-tcp --limit 16M 2>bridge.log &
until grep -q Listening bridge.log; do sleep 0.1 && kill -0 $!; done
python3 -c '
from odl_tb5.bridge import Client
with Client("localhost") as store:
    store.put("squares", [n * n for n in range(100_000)])
    assert store.get("squares")[-1] == 99_999 ** 2'
kill $! && wait $!
grep -qP '"rx_payload_bytes": *\d{6,}' stored/*.json
passed "Python finds its package with no variable, and stores an array over odl"

{ odl doctor || true; } | tee findings
[[ $(grep -cE '^ok +(rdma-core|libfabric|transport|mpi) ' findings) == 4 ]]
passed "odl doctor finds the installation whole"

if dpkg --listfiles odl | grep -E 'odl_tb5_(daemon|tray)|dbus-1|systemd/user|applications'; then false; fi
apt-get -qq install --yes --no-install-recommends ./odl-desktop_*.deb
XDG_RUNTIME_DIR=$(mktemp -d) systemd-analyze verify --user --man=no odl-tb5-daemon.service
desktop-file-validate /usr/share/applications/odl-tb5-tray.desktop
ODL_LINK=sim dbus-run-session -- odl_tb5_daemon status | grep 'cable 0 .*ready'
odl_tb5_tray --version
passed "the desktop has a package of its own, and the session bus starts its daemon"

apt-get -qq install --yes --no-install-recommends ./odl-dkms_*.deb
dkms status odl_tb5 | grep ': installed'
modinfo /lib/modules/*/updates/dkms/odl_tb5.ko* | grep -E '^(vermagic|depends):'
getent group rdma
passed "DKMS builds the module against Debian's headers"

apt-get -qq remove --yes odl odl-desktop odl-dkms
# dkms leaves its own empty directories.
find /lib/modules/*/updates -type d -empty -delete 2>/dev/null || true
files | diff before -
passed "removal leaves nothing behind"
