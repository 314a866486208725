#!/usr/bin/env bash
# Process 1 of the guest: runs each scenario of the plan, then unloads the modules and examines the kernel.
set -u
if (($$ != 1)); then
	echo "guest.sh runs only inside the test VM; use run.sh" >&2
	exit 2
fi

export PATH=$REPO/build/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp LC_ALL=C
debug=/sys/kernel/debug

# Prints the KiB of pages that the kernel has handed out and that no statistic accounts for.
loose_pages() {
	echo 1 >/proc/sys/vm/stat_refresh
	awk '/^MemTotal:/ { n += $2 }
		/^(MemFree|Cached|AnonPages|Slab|PageTables|VmallocUsed):/ { n -= $2 }
		/^ +count:/ { n -= 4 * $2 }
		END { print n }' /proc/meminfo /proc/zoneinfo
}

# What an unloaded module left behind. Its addresses no longer have names, which gives its allocations away.
leaks() {
	grep -sHE '^ *[0-9]+ 0xffffffff[c-f]' "$debug"/slab/kmalloc-*/alloc_traces
	grep -E '^\S+ +[0-9]+ 0xffffffff[c-f]' /proc/vmallocinfo
	local mapped grown
	mapped=$(<"$debug/swiotlb/io_tlb_used")
	((mapped == 0)) || echo "$mapped bounce buffer slots are still mapped for DMA"
	grown=$(($(loose_pages) - pages_before))
	((grown < 8192)) || echo "$grown KiB of pages were not given back"
}

# Prints what is wrong with the kernel, if anything.
examine() {
	local module taint
	for module in odl_tb5 thunderbolt_net tbsim; do
		[[ ! -d /sys/module/$module ]] || timeout -s KILL $((60 * ODL_VM_PATIENCE)) rmmod "$module" 2>&1 || echo "$module does not unload"
	done
	# Some memory is freed only after a grace period.
	[[ -z $(leaks) ]] || { sleep 6 && leaks | sed 's/^/leak: /'; }
	dmesg | grep -E 'BUG|WARNING|Oops|Call Trace|corrupt|DMA-API: .*(driver|exceeded)|swiotlb buffer is full|blocked for more'
	# All but out-of-tree and unsigned, which our modules are.
	taint=$(($(</proc/sys/kernel/tainted) & ~(4096 | 8192)))
	((taint == 0)) || echo "the kernel is tainted: $taint"
}

ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
echo guest >/proc/sys/kernel/hostname
# Warnings reach the console as they happen, in case the guest does not live to report them.
echo 5 >/proc/sys/kernel/printk
ip link set lo up
cd "$REPO" || exit
echo "Linux $(</proc/sys/kernel/osrelease), booted in $(cut -d' ' -f1 /proc/uptime) s"

harmed=
dmesg --clear
while read -r seconds file; do
	name=${file%.sh}
	if [[ $harmed ]]; then
		echo "FAIL $name: not run, because $harmed harmed the kernel" >>/run/share/results
		continue
	fi
	echo "=== $name"
	pages_before=$(loose_pages)
	SECONDS=0
	# The namespaces end every process and undo every mount that the scenario leaves.
	# shellcheck disable=SC2016
	SCRATCH=$(mktemp -d) timeout -s KILL "$seconds" unshare --pid --fork --kill-child --mount-proc \
		bash -c 'source ci/vm/lib.sh; source "$0"' "/run/share/$file" </dev/null
	status=$?
	rm -rf /run/netns
	problems=$(examine)
	case $status in
	0) result="ok   $name (${SECONDS} s)" ;;
	77) result="SKIP $name" ;;
	137) result="FAIL $name: not finished after $seconds s" ;;
	*) result="FAIL $name: exit status $status" ;;
	esac
	[[ $status == 77 && ${CI:-} == true ]] && result="FAIL $name: skipped, which CI does not allow"
	if [[ $problems ]]; then
		echo "$problems"
		result="FAIL $name: ${problems%%$'\n'*}"
		harmed=$name
	fi
	[[ $result == FAIL* ]] && dmesg --color=never | tail -n 40
	dmesg --clear
	echo "$result" | tee -a /run/share/results
done </run/share/plan

sync
busybox reboot -f
