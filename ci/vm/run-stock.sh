#!/usr/bin/env bash
# Runs scenarios on the kernels' own thunderbolt.ko, over the controllers that ci/rig emulates. See docs/internals/rig.md.
# The guests take the listed kernels in turn. Scenarios with the same "# guests:" line share one boot.
set -euo pipefail

usage="usage: run-stock.sh KERNEL[,KERNEL...] --all|--short|SCENARIO..."
IFS=', ' read -ra kernels <<<"${1:?$usage}"
: "${2:?$usage}"
# shellcheck source=ci/vm/host.sh
source "$(dirname "$0")/host.sh"

guests_of() { sed -n 's/^# guests: *//p' "$1"; }

# layout_of SCENARIO prints what scenarios must agree in to share a boot: the guests, and then a colon and the rest.
layout_of() { echo "$(guests_of "$1"):$(grep -x '# no bounce buffer' "$1")"; }

# boot GUESTS SCENARIO...
boot() {
	local guests i kernel arguments=() title=()
	read -ra guests <<<"$1"
	share=$(mktemp -d -p "$work")
	mkdir "$share/replies" "$share/jobs"
	write_plan "${@:2}"
	export_line GUESTS "${guests[*]}" >>"$share/settings"
	for i in "${!guests[@]}"; do
		kernel=${kernels[i % ${#kernels[@]}]}
		{ export_line KERNEL "$kernel" && export_line KERNEL_DIR "${kernel_dirs[$kernel]}"; } >"$share/settings.${guests[i]}"
		arguments+=(-guest "${guests[i]}=${kernel_dirs[$kernel]}")
		title+=("${guests[i]} on $kernel")
	done
	# A guest's processors take turns on one thread, so a second one adds races and no speed.
	describe_machine "${kernels[0]}" $((${#guests[@]} == 1 ? 2 : 1))

	timeout --foreground -k 2 "$limit" "$repo/build/test/rig" -replies "$share/replies" -memory "$memory" \
		-append "$options" "${arguments[@]}" -- "${qemu[@]}" </dev/null | tee -a "$log" "$share/console" || true
	local status=0
	printf -v kernel '%s, ' "${title[@]}"
	report "the stock driver, ${kernel%, }" "$log" || status=1
	# A guest that was rebooted has lost its log, and its console has not.
	if grep -E 'BUG:|WARNING:|Call Trace' "$share/console" | sed 's/^/FAIL the console has: /' | head -n 5 | grep .; then status=1; fi
	return $status
}

mapfile -t all < <(grep -l '^# guests:' "$repo"/ci/vm/{scenarios,stock}/*.sh)
choose_scenarios "$repo/ci/vm/stock" "${@:2}"
for scenario in "${scenarios[@]}"; do
	[[ $(guests_of "$scenario") ]] || refuse "$scenario has no line such as '# guests: a b'"
done

need_qemu
version=$(qemu-system-x86_64 --version)
# Later releases call into KVM when this device starts, and crash without it.
if [[ $version != *'version 7.2.'* || $(qemu-system-x86_64 -device help) != *x-pci-proxy-dev* ]]; then
	skip "the emulated controller needs QEMU 7.2 with x-pci-proxy-dev, as in Debian 12, and this is ${version%%$'\n'*}"
fi
[[ -x $repo/build/test/rig ]] || refuse "build/test/rig is missing: run make test-programs"
declare -A kernel_dirs
for kernel in "${kernels[@]}"; do
	[[ $kernel == 6.1 || $kernel == 6.12 ]] || refuse "the kernels with a stock driver are 6.1 and 6.12, not '$kernel'"
	kernel_dirs[$kernel]=$("$repo/ci/vm/kernel.sh" "$kernel")
	"$repo/ci/vm/modules.sh" "$kernel"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
log=$repo/build/vm/stock-console.log
: >"$log"
wait_for_slot

failed=0
mapfile -t layouts < <(for scenario in "${scenarios[@]}"; do layout_of "$scenario"; done | sort -u)
for layout in "${layouts[@]}"; do
	group=()
	for scenario in "${scenarios[@]}"; do
		[[ $(layout_of "$scenario") != "$layout" ]] || group+=("$scenario")
	done
	boot "${layout%%:*}" "${group[@]}" || failed=1
done
exit $failed
