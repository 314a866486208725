# shellcheck shell=bash
# Long transfers take the best way that there is, follow their memory's mapping, and are copied when it cannot be pinned.
# timeout: 900
start_cluster_of a-b,b-c
export ODL_TIMEOUT=10m
a=$(devices a) b=$(devices b) c=$(devices c)

for check in long_transfers long_transfers_follow_the_mapping long_write_after_deregistration stopped_target_is_served; do
	takes direct_receive 700000 verbscheck $check "$a" "$b"
done

# A host between the two needs a header on each frame.
for check in long_transfers long_writes_keep_their_order stopped_target_is_served; do
	takes placed 1000000 verbscheck $check "$a" "$c"
done
at_least 5000000 forwarded b

# within_limit KIB COMMAND... runs a function as a user would be limited.
within_limit() (
	ulimit -l "$1"
	setpriv --bounding-set -ipc_lock bash -c "$(declare -f "$2"); REPO=\$0; \"\$@\"" "$REPO" "${@:2}"
)
takes frames 0 within_limit 64 verbscheck long_transfers "$a" "$b"
takes direct_receive 700000 within_limit 400 verbscheck long_transfers "$a" "$b"
ODL_ZERO_COPY=off takes frames 0 verbscheck long_transfers "$a" "$b"

# odl stat shows the way.
shows_ways() { odl stat | grep -qE '^exchange.* received +[0-9.]+[KM]iB +[0-9.]+[KMi]*B +[0-9.]+[KM]iB '; }
start_exchange
eventually shows_ways
finish_exchange
