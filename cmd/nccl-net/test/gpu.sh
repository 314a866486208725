#!/usr/bin/env bash
# Runs checked collectives on real NCCL through the plugin. Two ranks share GPU 0, and pretend to be
# on different hosts so that NCCL allows that and sends everything over the network.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
odl=${ODL:-$here/../../../build/bin/odl}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export NCCL_DEBUG=INFO NCCL_SOCKET_IFNAME=lo ODL_LINK=sim

# job VIA FAULTS TEXT: NCCL's log must hold TEXT.
job() {
	local dir=$work/$1-$2 rank pids=() failed=
	echo "== --via $1, ODL_SIM=$2"
	mkdir "$dir"
	for rank in 0 1; do
		NCCL_HOSTID=host$rank ODL_SIM_HOST=host$rank ODL_SIM=$2 ODL_STATS=$dir \
			timeout 150 "$odl" run --via "$1" -- python3 "$here/collectives.py" "$rank" "$dir" >"$dir/$rank.log" 2>&1 &
		pids+=($!)
	done
	for rank in 0 1; do
		wait "${pids[rank]}" || failed=1
	done
	if [[ $failed ]] || ! grep -E -m 2 "$3" "$dir/0.log"; then
		tail -n 30 "$dir"/*.log
		exit 1
	fi
	grep -E -m 6 'NCCL version|Loaded net plugin|Using network|Using \[0\]|verified' "$dir/0.log"
	python3 "$here/collectives.py" counters "$dir"
}

job ofi loss=0 'via NET/ODL_TB5/0'
job ofi loss=0.03,reorder=0.01 'via NET/ODL_TB5/0'
job verbs loss=0 'NET/IB : Using \[0\]odl_tb5_0|via NET/IB/0'
