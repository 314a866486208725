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
systemctl enable odl.service
passed "the package enables odl.service, and an upgrade keeps the owner's choice"

mkdir asked unasked
ODL_STATS=$PWD/asked odl run -- "${job[@]}"
[[ $(grep -lP '"rx_bytes": *\d{6,}' asked/*.json | wc -l) == 2 ]]
passed "odl run sends an MPI job through odl"

LD_DEBUG=files LD_DEBUG_OUTPUT=$PWD/unasked/loaded "${job[@]}"
LD_DEBUG=files LD_DEBUG_OUTPUT=$PWD/unasked/loaded fi_info >/dev/null
grep -rq 'libodl-fi\.so' unasked
if grep -r 'libodl_tb5\.so' unasked; then false; fi
passed "a job that did not ask for odl starts no Go runtime"

{ odl doctor || true; } | tee findings
[[ $(grep -cE '^ok +(rdma-core|libfabric|transport|mpi) ' findings) == 4 ]]
passed "odl doctor finds the installation whole"

apt-get -qq install --yes --no-install-recommends ./odl-dkms_*.deb
dkms status odl_tb5 | grep ': installed'
modinfo /lib/modules/*/updates/dkms/odl_tb5.ko* | grep -E '^(vermagic|depends):'
getent group rdma
passed "DKMS builds the module against Debian's headers"

apt-get -qq remove --yes odl odl-dkms
# dkms leaves its own empty directories.
find /lib/modules/*/updates -type d -empty -delete 2>/dev/null || true
files | diff before -
passed "removal leaves nothing behind"
