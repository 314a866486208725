#!/usr/bin/env bash
# build.sh FILE builds cablecost's end with an overlay, in which each routine that copies adds its length to the end's
# counter. Go's copy and append end in runtime.memmove, so no place that copies a payload can be forgotten.
set -euo pipefail
program=${1:?usage: build.sh FILE}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# count_in FILE LINE NAME: after the line that matches, the length is in CX.
count_in() {
	sed "/$2/a LOCK; ADDQ CX, main·copiedBytes(SB)" "$1" >"$work/$3"
	if cmp -s "$1" "$work/$3"; then
		echo "build.sh: $1 no longer has a line like '$2'" >&2
		exit 1
	fi
}

# Go refuses an overlay inside its module cache, which is where a downloaded toolchain lies.
ln -s "$("${GO:-go}" env GOROOT)" "$work/go"
memmove=$work/go/src/runtime/memmove_amd64.s
lines=fabric/internal/ring/copy_amd64.s
count_in "$memmove" '^TEXT runtime·memmove<ABIInternal>' memmove.s
count_in $lines 'MOVQ size+16(FP), CX' lines.s
printf '{"Replace": {"%s": "%s", "%s": "%s"}}\n' "$memmove" "$work/memmove.s" $lines "$work/lines.s" >"$work/overlay.json"
GOROOT=$work/go GOTOOLCHAIN=local "$work/go/bin/go" build -trimpath -overlay "$work/overlay.json" -o "$program" ./ci/cablecost/end
