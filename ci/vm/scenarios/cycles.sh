# shellcheck shell=bash
# Fifty cycles of unplug, replug and kill -9 under traffic. Each starts a new job, which must work, beside ports that
# flood the cable, and then ends the job in one of five ways.
# timeout: 1800
start_cables
a=$(devices a) b=$(devices b)
export ODL_TIMEOUT=1s

murder() {
	kill -KILL "$@" 2>/dev/null || true
	wait "$@" 2>/dev/null || true
}

both_give_up() {
	gives_up sender cable
	gives_up echoer cable
}

cable_stays_out() {
	unplug
	both_give_up
	murder "$flood"
	plug
}

peer_unloads_its_module() {
	rmmod_on b
	both_give_up
	unplug
	plug
	insmod_on b
	murder "$flood"
}

peer_is_killed() {
	murder "$echoer" "$flood"
	gives_up sender peer
	unplug
	plug
}

killed_as_the_cable_goes() {
	kill -KILL "$sender" "$echoer" "$flood"
	unplug
	plug
	murder "$sender" "$echoer" "$flood"
}

# The second unplug comes at some point of the login.
killed_as_the_cable_bounces() {
	unplug
	plug
	pause "0.0$((RANDOM % 10))"
	unplug
	murder "$sender" "$flood"
	plug
	murder "$echoer"
}

endings=(cable_stays_out peer_unloads_its_module peer_is_killed killed_as_the_cable_goes killed_as_the_cable_bounces)
RANDOM=1
for ((cycle = 0; cycle < 50; cycle++)); do
	ending=${endings[cycle % 5]}
	echo "cycle $cycle: $ending"
	# With latency, frames are still in the hardware's hands when the cable goes.
	knob latency_us $((cycle % 2 * 500))
	start_exchange
	build/test/portcheck flood "$a" "$b" &
	flood=$!
	await_bytes "$b" 1000000
	$ending 2>/dev/null
	wait_up 2
done

start_exchange
finish_exchange
at_least 51 counter "$a" logins
(($(<"$CLASS/odl_tb5_$a/ports") + $(<"$CLASS/odl_tb5_$b/ports") == 0)) || fail "ports outlived their processes"
