# shellcheck shell=bash
# Nonsense from the peer and a half-working controller cost no more than they must, and the cable recovers.
load_tbsim
unplug
load_odl host_per_controller=1

# garbled WORD MASK STATE REASON: every login message has that word altered, until the reason shows.
garbled() {
	unplug
	knob control_xor_word "$1"
	knob control_xor "$2"
	plug
	reports 0 "$3" "$4"
	knob control_xor 0
	wait_up 2
}
garbled 15 1 failed version-mismatch
garbled 20 2 failed e2e-mismatch
garbled 22 0x100 connecting no-answer
garbled 23 0x80000000 failed no-hopid
a=$(devices a) b=$(devices b)

# Headers that are wrong in spite of a good CRC. The client stops at the first that reaches it.
knob garble_ppm 200000
until (($(counter "$b" rx_errors) >= 20)); do
	timeout 5 build/test/portcheck flood "$a" "$b" 2>/dev/null || true
done
knob garble_ppm 0
build/test/portcheck gone "$a" "$b"

# The second rail dies under a cable that is up, and then cannot be had at all.
device_has "$a" rails 2 || fail "there is no second rail"
knob dead_hopid 9
eventually device_has "$a" rails 1
wait_up 2
build/test/portcheck gone "$a" "$b"

unplug
knob dead_hopid 0
knob max_tunnels 1
plug
wait_up 2
device_has "$a" rails 1 || fail "two rails share one tunnel"
build/test/portcheck gone "$a" "$b"
