#!/usr/bin/env bash
# Process 1 of the guest: runs each scenario of the plan, then unloads the modules and examines the kernel.
set -u
if (($$ != 1)); then
	echo "guest.sh runs only inside the test VM; use run.sh" >&2
	exit 2
fi

export PATH=$REPO/build/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp LC_ALL=C
debug=/sys/kernel/debug
# On the emulated controller GUEST is this one of GUESTS. The first runs the scenarios, and the others do as it says.
# shellcheck source=/dev/null
[[ -z ${GUEST:-} ]] || source "/run/share/settings.$GUEST"
leader=${GUESTS:-} followers=
[[ $leader != *' '* ]] || followers=${leader#* } leader=${leader%% *}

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
	local mapped=0 grown
	[[ ! -e $debug/swiotlb/io_tlb_used ]] || mapped=$(<"$debug/swiotlb/io_tlb_used")
	((mapped == 0)) || echo "$mapped bounce buffer slots are still mapped for DMA"
	grown=$(($(loose_pages) - pages_before))
	((grown < 8192)) || echo "$grown KiB of pages were not given back"
}

unload() {
	local module
	for module; do
		[[ ! -d /sys/module/$module ]] || timeout -s KILL $((60 * ODL_VM_PATIENCE)) rmmod "$module" 2>&1 || echo "$module does not unload"
	done
}

# Prints what the service drivers have left running in this guest's emulated controllers, or done to them.
examine_controllers() {
	local controller counter value
	for controller in ${GUEST//+/ }; do
		rig counters "$controller" | while read -r counter value; do
			[[ $value == 0 || $counter != @(paths|rings|misuses) ]] || echo "controller $controller is left with $value $counter"
		done
	done
}

# Prints what is wrong with the kernel, if anything.
examine() {
	local taint
	unload odl_tb5 thunderbolt_net tbsim odl_fakegpu
	[[ -z ${GUEST:-} ]] || examine_controllers
	unload thunderbolt
	# Some memory is freed only after a grace period.
	[[ -z $(leaks) ]] || { sleep 6 && leaks | sed 's/^/leak: /'; }
	dmesg | grep -E 'BUG|WARNING|Oops|Call Trace|corrupt|DMA-API: .*(driver|exceeded)|swiotlb buffer is full|blocked for more'
	# All but out-of-tree and unsigned, which our modules are.
	taint=$(($(</proc/sys/kernel/tainted) & ~(4096 | 8192)))
	((taint == 0)) || echo "the kernel is tainted: $taint"
}

# isolated SECONDS FILE runs a script in namespaces, which end every process and undo every mount that it leaves.
isolated() {
	# shellcheck disable=SC2016
	timeout -s KILL "$1" unshare --pid --fork --kill-child --mount-proc bash -c 'source ci/vm/lib.sh; source "$0"' "$2" </dev/null
}

# follow does the first guest's jobs. At the end of each scenario it reports what is wrong here.
follow() {
	echo listen >"$RIG_PORT"
	: >"$SHARE/booted.$GUEST"
	mkfifo /run/reboot
	{ read -r </run/reboot && busybox reboot -f; } &
	echo serve_jobs >/tmp/follower.sh
	while true; do
		pages_before=$(loose_pages)
		isolated 0 /tmp/follower.sh
		rm -rf /run/netns
		examine >"$SHARE/examining.$GUEST"
		dmesg --color=never --read-clear | tail -n 40 >"$SHARE/log.$GUEST"
		mv "$SHARE/examining.$GUEST" "$SHARE/examined.$GUEST"
	done
}

# examine_all examines every guest, all at once, and then puts the emulator back as it was.
examine_all() {
	local guest
	for guest in $followers; do rig tell "$guest" finish; done
	examine
	for guest in $followers; do
		until [[ -e $SHARE/examined.$guest ]]; do pause 0.2; done
		sed "s/^/guest $guest: /" "$SHARE/examined.$guest"
		rm "$SHARE/examined.$guest"
	done
	[[ -z ${GUEST:-} ]] || rig restore
}

print_logs() {
	local guest
	dmesg --color=never | tail -n 40
	for guest in $followers; do sed "s/^/$guest| /" "$SHARE/log.$guest"; done
}

ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
name=${GUEST:-guest}
echo "${name%%+*}" >/proc/sys/kernel/hostname
# Warnings reach the console as they happen, in case the guest does not live to report them.
echo 5 >/proc/sys/kernel/printk
ip link set lo up
cd "$REPO" || exit
echo "Linux $(</proc/sys/kernel/osrelease), booted in $(cut -d' ' -f1 /proc/uptime) s"
dmesg --clear

# shellcheck source=ci/vm/rig.sh
source ci/vm/rig.sh
if [[ ${GUEST:-} ]]; then
	# The port keeps its settings and its input for as long as it stays open.
	exec 3<"$RIG_PORT"
	stty raw -echo <&3
	[[ ${ODL_VM_IOMMU:-0} == 0 ]] || rig use-iommu "$GUEST" || busybox reboot -f
	[[ $GUEST == "$leader" ]] || follow
fi

harmed=
while read -r seconds file; do
	name=${file%.sh}
	if [[ $harmed ]]; then
		echo "FAIL $name: not run, because $harmed harmed the kernel" >>/run/share/results
		continue
	fi
	echo "=== $name"
	pages_before=$(loose_pages)
	SECONDS=0
	SCRATCH=$(mktemp -d ${followers:+-p "$SHARE"}) isolated "$seconds" "$SHARE/$file"
	status=$?
	rm -rf /run/netns
	problems=$(examine_all)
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
	[[ $result == FAIL* ]] && print_logs
	dmesg --clear
	echo "$result" | tee -a /run/share/results
done </run/share/plan

sync
busybox reboot -f
