#!/usr/bin/env bash
# Installs the Debian packages of the named groups that are missing.
# Exits 77 when it cannot (no apt, no root), so that callers can go on with what is there;
# with CI=true that is a failure.
set -euo pipefail

declare -A groups=(
	[build]="gcc libc6-dev make libfabric-dev libibverbs-dev librdmacm-dev"
	[demo]="openmpi-bin libopenmpi-dev libfabric-bin"
	[test]="mpich libmpich-dev hpcc ibverbs-utils ibverbs-providers rdmacm-utils perftest ucx-utils valgrind fio libpetsc-real-dev pkg-config python3"
	[apps]="lammps libhdf5-openmpi-dev slurmctld slurmd slurm-client iproute2"
	[bench]="perftest sockperf python3"
	[vm]="qemu-system-x86 busybox-static cpio kmod xz-utils iproute2 iperf3"
	[ssh]="dropbear-bin openssh-client systemd"
	[kasan]="flex bison bc libelf-dev"
	[lint]="shellcheck clang-format sparse"
)

unavailable() {
	echo "deps.sh: $1. Please install: ${missing[*]}" >&2
	[[ ${CI:-} == true ]] && exit 1
	exit 77
}

missing=()
for group in "${@:?usage: deps.sh GROUP...}"; do
	if [[ ! -v groups[$group] ]]; then
		echo "deps.sh: no group is called '$group'; there are: ${!groups[*]}" >&2
		exit 2
	fi
	for package in ${groups[$group]}; do
		status=$(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null) || true
		grep -qx installed <<<"$status" || missing+=("$package")
	done
done
((${#missing[@]})) || exit 0

command -v apt-get >/dev/null || unavailable "this system has no apt-get, so nothing was checked"
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
	sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; } || unavailable "installing packages needs root"
	apt=(sudo "${apt[@]}")
fi
echo "deps.sh: installing ${missing[*]}" >&2
"${apt[@]}" update >&2
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
