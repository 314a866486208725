#!/usr/bin/env bash
# Builds the last release's module for Debian's 6.12, and cablecost's end on the release's core.
set -euo pipefail
cd "$(dirname "$0")/../.."
release=build/vm/stock/release

ci/vm/prepare-release.sh
[[ -d $release ]] || exit 77
kernel=$(ci/vm/kernel.sh 6.12)
mkdir -p $release/ci/cablecost
cp -r ci/cablecost/{end,job} $release/ci/cablecost
cd $release
MAKEFLAGS='' make -s module KDIR="$kernel/build" MODULE_FLAGS=CONFIG_DEBUG_INFO_BTF_MODULES=
"${GO:-go}" build -trimpath -tags release -o build/test/cablecost-end ./ci/cablecost/end
