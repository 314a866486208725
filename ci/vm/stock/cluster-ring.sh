# shellcheck shell=bash
# Four guests in a ring, with AMD's two ring pairs and no thunderbolt-net, go from installed packages to data-checked jobs
# with odl setup, odl hosts and odl run. The launchers log in by ssh over odl0, which is the only network that the guests have.
# Then odld routes around a dead cable and cures a clash of ids, and odl setup --undo puts a guest back.
# guests: a+a2 b+b2 c+c2 d+d2
# timeout: 2400
lay_cables cables=a2-c,c2-b,b2-d,d2-a style=amd
describe() { odl topology || true; tail -n 20 /run/odld.log /run/systemd.log; }
trap 'tail -n 40 "$SCRATCH"/{hosts.?,findings} || true; everywhere describe || true' EXIT
everywhere install_with_systemd
PATH=${PATH#"$REPO/build/bin:"}
[[ $(command -v odl) == /usr/bin/odl ]] || fail "odl is not the installed one"
eventually grep -q 'waiting for the module' /run/odld.log
[[ ! -d /sys/module/odl_tb5 ]] || fail "installing has loaded the module"
echo "installed after $SECONDS s"

configuration() { find /etc/mod* /etc/systemd/system /var/lib/odl ! -name 'host*.json' | sort && groups nobody; }
configuration >"$SCRATCH/before"
everywhere with_systemd env SUDO_USER=nobody odl setup
[[ $(groups nobody) == *rdma* ]] || fail "the user is not in the group"
again=$(with_systemd odl setup)
[[ $again == *'nothing to change'* ]] || fail "a second setup should change nothing: $again"

# is_ring is true when this guest has every host's address, in the order of the cables.
is_ring() { odl hosts >"$SCRATCH/hosts.$HOSTNAME" 2>/dev/null && [[ $(cut -d' ' -f3 "$SCRATCH/hosts.$HOSTNAME" | xargs) == 'a c b d' ]]; }
draws() { [[ $(odl topology) == *$1* ]]; }
wait_all_up
everywhere eventually is_ring
eventually draws '4 hosts, 4 cables'
odl topology
hostfile=$SCRATCH/hosts.a
cmp "$hostfile" "$SCRATCH/hosts.b"
(($(host_counter a rings) == 4 && $(host_counter b2 rings) == 4)) || fail "odl should have both ring pairs"
[[ ! -d /sys/module/thunderbolt_net ]] || fail "thunderbolt-net is loaded"
is_healthy() { odl doctor --quick --hostfile "$hostfile" >"$SCRATCH/findings" && ! grep -vq '^ok ' "$SCRATCH/findings"; }
eventually is_healthy
cat "$SCRATCH/findings"
echo "set up after $SECONDS s"

# As on a fresh Debian, a host knows no name but its own.
forget_names() { printf '%s\n' '127.0.0.1 localhost' "127.0.1.1 $HOSTNAME" >/etc/hosts; }
start_ssh
everywhere forget_names

# job VIA LAUNCHER... runs mpicheck with a rank on each guest. b is opposite a, so their frames must have been forwarded.
job() {
	local word bytes checked=0 received forwarded
	received=$(on b total rx_bytes) forwarded=$(($(on c total forwarded_bytes) + $(on d total forwarded_bytes)))
	export ODL_STATS
	ODL_STATS=$(mktemp -d -p "$SCRATCH")
	odl run --require --via "$@" -m 64k -n 2 p2p coll | tee "$SCRATCH/mpicheck"
	while read -r word _ bytes _; do
		[[ $word != ok ]] || checked=$((checked + bytes))
	done <"$SCRATCH/mpicheck"
	((checked > 0)) || fail "the job checked nothing"
	at_least $((received + checked / 16)) on b total rx_bytes
	at_least $((forwarded + 65536)) echo $(($(on c total forwarded_bytes) + $(on d total forwarded_bytes)))
	grep -qE '"name": *"b",[^}]*"hops": *[23]' < <(cat "$ODL_STATS"/*.json | tr -d '\n') ||
		fail "no rank reached b through another host: $(cat "$ODL_STATS"/*.json)"
	echo "$1 done after $SECONDS s"
}

libfabric=(ofi -- mpirun.openmpi --hostfile "$hostfile" -n 4 -x HWLOC_COMPONENTS -x HWLOC_PLUGINS_PATH "$REPO/build/test/mpi/openmpi4/mpicheck")
job "${libfabric[@]}"
job verbs -- mpirun.mpich -f "$hostfile" -iface odl0 "$REPO/build/test/mpi/mpich4/mpicheck"

# reaches HOST pings its address in the hostfile.
reaches() { busybox ping -q -c 1 -W 2 "$(grep " $1$" "$hostfile" | cut -d' ' -f1)" >/dev/null; }
cut_cable 0
eventually draws '4 hosts, 3 cables'
eventually reaches c
plug 0
eventually draws '4 hosts, 4 cables'
echo "rerouted after $SECONDS s"

# boot does to the module and the service what a reboot would.
boot() {
	with_systemd systemctl stop odl
	rmmod odl_tb5
	/lib/systemd/systemd-modules-load
	with_systemd systemctl start odl
}
id_here() { sort -u "$CLASS"/*/host; }
has_id() { [[ $(id_here 2>/dev/null) == "$1" ]]; }
has_cured() { [[ $(cat /run/odld.log && on b cat /run/odld.log) == *"has this host's LID"* ]]; }
# The host that takes a new id gets a new address a moment later, so the hostfile is written anew for each try.
has_settled() { is_ring && [[ -z $(cut -d' ' -f1 "$hostfile" | sort | uniq -d) ]] && is_healthy; }

# b gets a's stored id, as it would with a copy of a's disk.
cp /var/lib/odl/host0.json "$SCRATCH/cloned"
on b cp "$SCRATCH/cloned" /var/lib/odl/host0.json
on b boot
eventually has_cured
eventually has_settled
eventually reaches b
for host in a b; do
	id=$(on $host id_here)
	on $host boot
	eventually on $host has_id "$id"
done
eventually is_healthy
echo "cured after $SECONDS s"

with_systemd odl setup --undo
configuration | diff "$SCRATCH/before" -
[[ ! -d /sys/module/odl_tb5 ]] || fail "the module is still loaded"
[[ -d /sys/module/thunderbolt ]] || fail "the stock driver was unloaded with it"
trap - EXIT
everywhere with_systemd systemctl stop odl
