#!/usr/bin/env bash
# Boots a test kernel in QEMU and runs scenarios in it on tbsim, one after another. See docs/internals/test-vm.md.
# A scenario is a file, or the name of one in ci/vm/scenarios/. --all is all of those, and --short the ones so marked.
set -euo pipefail

usage="usage: run.sh 6.1|6.12|kasan --all|--short|SCENARIO..."
name=${1:?$usage}
: "${2:?$usage}"
[[ $name == kasan ]] && : "${ODL_VM_PATIENCE:=6}"
# shellcheck source=ci/vm/host.sh
source "$(dirname "$0")/host.sh"
[[ ${ODL_VM_IOMMU:-0} == 0 ]] || refuse "tbsim's controllers are on no bus that has an IOMMU; use run-stock.sh"

all=("$repo"/ci/vm/scenarios/*.sh)
choose_scenarios "$repo/ci/vm/scenarios" "${@:2}"
need_qemu
kernel=$("$repo/ci/vm/kernel.sh" "$name")
"$repo/ci/vm/modules.sh" "$name"

share=$(mktemp -d)
trap 'rm -rf "$share"' EXIT
write_plan "${scenarios[@]}"
{ export_line KERNEL "$name" && export_line KERNEL_DIR "$kernel"; } >>"$share/settings"
describe_machine "$name" 2
log=$repo/build/vm/$name/console.log

wait_for_slot
timeout --foreground -k 2 "$limit" "${qemu[@]}" -accel tcg -M q35 -m "$memory" -serial stdio -no-reboot \
	-kernel "$kernel/vmlinuz" -initrd "$kernel/initrd" -append "$options" \
	</dev/null | sed -u 's/\r$//' | tee "$log" || true
report "kernel $name" "$log"
