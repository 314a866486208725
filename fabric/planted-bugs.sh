#!/usr/bin/env bash
# Shows that the protocol simulation finds bugs: it must fail with each of these planted in turn.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

plant() {
	local what=$1 file=$2 edit=$3
	sed "$edit" "$file" >"$scratch/planted.go"
	if cmp -s "$file" "$scratch/planted.go"; then
		echo "the edit for '$what' no longer applies to $file" >&2
		exit 1
	fi
	printf '{"Replace": {"%s": "%s"}}' "$file" "$scratch/planted.go" >"$scratch/overlay.json"
	go test -trimpath -overlay "$scratch/overlay.json" -run Simulation . >"$scratch/log" 2>&1 || true
	if ! grep -q 'repeat with' "$scratch/log"; then
		cat "$scratch/log" >&2
		echo "not caught: $what" >&2
		exit 1
	fi
	echo "caught: $what ($(grep -o -- '-seed [0-9]*' "$scratch/log"))"
}

plant "sequence numbers compared without wrapping" ack.go 's/int32(ack-w.ackedBy) >= 0/ack >= w.ackedBy/'
plant "an early frame accepted twice" internal/reliable/receiver.go 's/>>((ahead-1)%64)&1 != 0/>>((ahead-1)%64)\&1 == 2/'
plant "a probe's answer ignored" ack.go 's/if ack.Echo && /if false \&\& /'
