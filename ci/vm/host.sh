# shellcheck shell=bash
# What run.sh and run-stock.sh share: choosing scenarios, telling the guests about them, and reading the results.

repo=$(cd "$(dirname "$0")/../.." && pwd)
ODL_CACHE=$(realpath -m "${ODL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/odl}")
export ODL_CACHE ODL_VM_PATIENCE=${ODL_VM_PATIENCE:-3}

refuse() {
	echo "${0##*/}: $*" >&2
	exit 2
}

skip() {
	echo "SKIPPED: $*" >&2
	[[ ${CI:-} == true ]] && exit 1
	exit 77
}

[[ $ODL_VM_PATIENCE =~ ^[1-9][0-9]?$ ]] || refuse "ODL_VM_PATIENCE multiplies the time limits, and takes a number from 1 to 99"
[[ ${ODL_VM_CHECKS:-1} == [01] ]] || refuse "ODL_VM_CHECKS takes 0 or 1"
[[ ${ODL_VM_IOMMU:-0} == [01] ]] || refuse "ODL_VM_IOMMU takes 0 or 1"

# choose_scenarios DIRECTORY ARGUMENT... sets scenarios to files. --all is the array called all, and --short those in
# the directory that are so marked. A name is looked for among all.
choose_scenarios() {
	local argument file
	scenarios=()
	# shellcheck disable=SC2154
	for argument in "${@:2}"; do
		if [[ $argument == --all ]]; then
			scenarios+=("${all[@]}")
		elif [[ $argument == --short ]]; then
			mapfile -t -O "${#scenarios[@]}" scenarios < <(grep -lx '# short' "$1"/*.sh)
		elif [[ -f $argument ]]; then
			scenarios+=("$(realpath "$argument")")
		else
			for file in "${all[@]}" ''; do
				[[ ${file##*/} != "$argument.sh" ]] || break
			done
			[[ $file ]] || refuse "'$argument' is neither a file nor one of its scenarios"
			scenarios+=("$file")
		fi
	done
}

need_qemu() { command -v qemu-system-x86_64 >/dev/null || skip "the test VM needs qemu-system-x86_64, which is not installed"; }

# An emulated guest takes all the CPU that it is given, so at most two runs go at once.
# Only the run at the head of the queue tries for a slot, so that none waits for ever.
wait_for_slot() {
	exec 6>"$ODL_CACHE/vm/queue" 7>"$ODL_CACHE/vm/slot0" 8>"$ODL_CACHE/vm/slot1"
	if ! flock -n 6 || { ! flock -n 7 && ! flock -n 8; }; then
		echo "${0##*/}: two VMs are running; waiting for one to end" >&2
		flock 6
		until flock -w 1 7 || flock -w 1 8; do :; done
	fi
	flock -u 6
}

# export_line NAME VALUE prints a line of a guest's settings.
export_line() { echo "export $1=${2@Q}"; }

# write_plan SCENARIO... fills the directory $share, and sets limit to the seconds that the whole boot may take.
# The guest gets copies, so that a scenario can be edited while it runs.
write_plan() {
	local scenario seconds variable
	limit=$((120 * ODL_VM_PATIENCE))
	# shellcheck disable=SC2154
	for scenario; do
		seconds=$(sed -n 's/^# timeout: *\([0-9]\+\)$/\1/p' "$scenario")
		seconds=$((${seconds:-300} * ODL_VM_PATIENCE))
		limit=$((limit + seconds + 60 * ODL_VM_PATIENCE))
		cp "$scenario" "$share/"
		echo "$seconds ${scenario##*/}" >>"$share/plan"
	done
	touch "$share/results"
	export_line REPO "$repo" >"$share/settings"
	for variable in CI "${!ODL_@}"; do
		[[ ! -v $variable ]] || export_line "$variable" "${!variable}"
	done >>"$share/settings"
}

# describe_machine KERNEL PROCESSORS sets qemu, options (the kernel's) and memory, for the plan in $share.
# shellcheck disable=SC2034
describe_machine() {
	# With ERMS the guest copies memory a byte at a time, which is what emulation does worst.
	qemu=(qemu-system-x86_64 -cpu 'max,-erms,-fsrm,-la57' -smp "${ODL_VM_CPUS:-$2}" -nodefaults -nic none -display none
		-virtfs 'local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap'
		-virtfs "local,path=${share//,/,,},mount_tag=share,security_model=none")
	# The guest's clock advances a nanosecond for each instruction, so its timers fire as they would on a real processor.
	[[ ${ODL_VM_ICOUNT:-0} == 0 ]] || qemu+=(-icount shift=0)
	options="console=ttyS0 quiet panic=-1 oops=panic mitigations=off no_timer_check tsc=reliable cryptomgr.notests log_buf_len=4M"
	# QEMU reuses translated code only at the same address, so random addresses make every program start slowly.
	options+=" norandmaps"
	if [[ ${ODL_VM_IOMMU:-0} == 1 ]]; then
		qemu+=(-device 'intel-iommu,intremap=off')
		options+=" intel_iommu=on iommu.strict=1"
	fi
	memory=$({ echo 1280 && sed -n 's/^# memory: *//p' "$share"/*.sh; } | sort -n | tail -n 1)
	[[ $1 != kasan ]] || memory=$((memory * 8 / 5))
	[[ ${ODL_VM_CHECKS:-1} == 1 ]] || return 0

	# The bounce buffer makes a missing dma_sync call corrupt data. Allocation sites are kept for the leak check.
	grep -qx '# no bounce buffer' "$share"/*.sh || options+=" swiotlb=65536,force"
	if [[ $1 == kasan ]]; then
		options+=" kasan_multi_shot"
	else
		options+=" slub_debug=FZP;FZPU,kmalloc-* page_poison=1 kfence.sample_interval=100"
	fi
}

# report TITLE LOG prints the results of a boot, and fails if one is bad or missing.
report() {
	echo "--- $1"
	cat "$share/results"
	if (($(wc -l <"$share/results") != $(wc -l <"$share/plan"))); then
		echo "FAIL a guest crashed or hung before the end; the console is in $2"
		return 1
	fi
	! grep -q ^FAIL "$share/results"
}
