#!/usr/bin/env bash
# Holds the kernel code to the kernel's own checkers: sparse and W=1 on both kernels, and checkpatch.
set -euo pipefail
cd "$(dirname "$0")/../.."

status=0
for kernel in 6.1 6.12; do
	ci/vm/kernel.sh $kernel >/dev/null
	# sparse only warns, and it has complaints about the kernel's headers that are not ours to answer.
	output=$(VM_BUILD=build/vm/lint-$kernel ci/vm/modules.sh $kernel C=2 W=1 CONFIG_DEBUG_INFO= 2>&1) || { echo "$output" && exit 1; }
	if grep -E '/module/[^ ]*: *(warning|error)' <<<"$output"; then status=1; fi
done

source=$(ci/vm/kernel.sh source)
git ls-files -z --cached --others --exclude-standard -- 'module/*.[ch]' ':!module/test' |
	xargs -0 "$source/checkpatch/scripts/checkpatch.pl" --no-tree --terse --quiet --show-types --no-summary --file || status=1
exit $status
