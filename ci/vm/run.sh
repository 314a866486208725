#!/usr/bin/env bash
# Boots a test kernel in QEMU and runs scenarios in it, one after another. See docs/test-vm.md.
# A scenario is a file, or the name of one in ci/vm/scenarios/. --all is all of those, and --short the ones so marked.
set -euo pipefail

usage="usage: run.sh 6.1|6.12|kasan --all|--short|SCENARIO..."
name=${1:?$usage}
: "${2:?$usage}"
shift
repo=$(cd "$(dirname "$0")/../.." && pwd)
cache=$(realpath -m "${ODL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/odl}")
export ODL_CACHE=$cache
[[ $name == kasan ]] && : "${ODL_VM_PATIENCE:=3}"
export ODL_VM_PATIENCE=${ODL_VM_PATIENCE:-1}
if [[ ! $ODL_VM_PATIENCE =~ ^[1-9][0-9]?$ ]]; then
	echo "run.sh: ODL_VM_PATIENCE multiplies the time limits, and takes a number from 1 to 99" >&2
	exit 2
fi

scenarios=()
for argument; do
	if [[ $argument == --all ]]; then
		scenarios+=("$repo"/ci/vm/scenarios/*.sh)
	elif [[ $argument == --short ]]; then
		mapfile -t -O "${#scenarios[@]}" scenarios < <(grep -lx '# short' "$repo"/ci/vm/scenarios/*.sh)
	elif [[ -f $argument ]]; then
		scenarios+=("$(realpath "$argument")")
	elif [[ -f $repo/ci/vm/scenarios/$argument.sh ]]; then
		scenarios+=("$repo/ci/vm/scenarios/$argument.sh")
	else
		echo "run.sh: '$argument' is neither a file nor a scenario in ci/vm/scenarios/" >&2
		exit 2
	fi
done

if ! command -v qemu-system-x86_64 >/dev/null; then
	echo "SKIPPED: the test VM needs qemu-system-x86_64, which is not installed" >&2
	[[ ${CI:-} == true ]] && exit 1
	exit 77
fi
kernel=$("$repo/ci/vm/kernel.sh" "$name")
"$repo/ci/vm/modules.sh" "$name"

share=$(mktemp -d)
trap 'rm -rf "$share"' EXIT
log=$repo/build/vm/$name/console.log

# The guest gets copies, so that a scenario can be edited while it runs.
limit=$((120 * ODL_VM_PATIENCE))
for scenario in "${scenarios[@]}"; do
	seconds=$(sed -n 's/^# timeout: *\([0-9]\+\)$/\1/p' "$scenario")
	seconds=$((${seconds:-300} * ODL_VM_PATIENCE))
	limit=$((limit + seconds + 60 * ODL_VM_PATIENCE))
	cp "$scenario" "$share/"
	echo "$seconds ${scenario##*/}" >>"$share/plan"
done
{
	printf 'export %s=%s\n' REPO "${repo@Q}" KERNEL "$name" KERNEL_DIR "${kernel@Q}"
	for variable in CI "${!ODL_@}"; do
		[[ -v $variable ]] && echo "export $variable=${!variable@Q}"
	done
} >"$share/settings"

# An emulated guest takes all the CPU that it is given, so at most two run at once.
# Only the run at the head of the queue tries for a slot, so that none waits for ever.
exec 6>"$cache/vm/queue" 7>"$cache/vm/slot0" 8>"$cache/vm/slot1"
if ! flock -n 6 || { ! flock -n 7 && ! flock -n 8; }; then
	echo "run.sh: two VMs are running; waiting for one to end" >&2
	flock 6
	until flock -w 1 7 || flock -w 1 8; do :; done
fi
flock -u 6

# The bounce buffer makes a missing dma_sync call corrupt data. Allocation sites are kept for the leak check.
options="console=ttyS0 quiet panic=-1 oops=panic mitigations=off no_timer_check tsc=reliable cryptomgr.notests"
options+=" swiotlb=65536,force log_buf_len=4M"
# QEMU reuses translated code only at the same address, so random addresses make every program start slowly.
options+=" norandmaps"
memory=1280
if [[ $name == kasan ]]; then
	options+=" kasan_multi_shot"
	memory=2048
else
	options+=" slub_debug=FZP;FZPU,kmalloc-* page_poison=1 kfence.sample_interval=100"
fi

# With ERMS the guest copies memory a byte at a time, which is what emulation does worst.
timeout --foreground -k 2 "$limit" qemu-system-x86_64 -accel tcg -M q35 -cpu max,-erms,-fsrm,-la57 \
	-smp "${ODL_VM_CPUS:-2}" -m "$memory" \
	-nodefaults -nic none -display none -serial stdio -no-reboot \
	-kernel "$kernel/vmlinuz" -initrd "$kernel/initrd" -append "$options" \
	-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
	-virtfs "local,path=$share,mount_tag=share,security_model=none" \
	</dev/null | sed -u 's/\r$//' | tee "$log" || true

echo "--- kernel $name"
touch "$share/results"
cat "$share/results"
if (($(wc -l <"$share/results") != ${#scenarios[@]})); then
	echo "FAIL the guest crashed or hung before the end; its console is in $log"
	exit 1
fi
! grep -q ^FAIL "$share/results"
