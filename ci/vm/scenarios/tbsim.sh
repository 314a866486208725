# shellcheck shell=bash
# tbsim is faithful enough for the kernel's own, unmodified thunderbolt-net, and its knobs do what they say.

[[ $KERNEL != kasan ]] || skip "thunderbolt-net itself takes the domain's lock and rtnl in both orders, which lockdep reports"
load_tbsim ring_pairs=2
start_ip
ping_b -c 3 -i 0.1 -s 60000

echo "4 MiB of TCP arrives intact, also across a cable that loses and damages frames"
head -c 4M /dev/urandom >"$SCRATCH/sent"
transfer() {
	nsenter --net=/run/netns/b busybox nc -l -p 5000 -e sh -c "cat >$SCRATCH/received" &
	eventually nsenter --net=/run/netns/a busybox nc 192.0.2.2 5000 <"$SCRATCH/sent" 2>/dev/null
	wait $!
	cmp "$SCRATCH/sent" "$SCRATCH/received"
}
transfer
at_least $((4 << 20)) cable_counter 0 bytes
knob loss_ppm 5000
knob crc_ppm 5000
knob latency_us 100
transfer
at_least 1 cable_counter 0 lost
at_least 1 cable_counter 0 crc_errors
at_least 1 ip netns exec b cat /sys/class/net/tb/statistics/rx_crc_errors
knob loss_ppm 0
knob crc_ppm 0
knob latency_us 0

echo "thunderbolt-net has no fallback timer, so without interrupts it hears nothing"
knob lost_irq_ppm 1000000
pause 0.5
if ping_b -c 1 -W 1; then fail "a ping was answered without an interrupt"; fi
at_least 1 cat "$TBSIM/b/lost_interrupts"
knob lost_irq_ppm 0
ping_b -c 1

echo "suspend and resume"
suspend_host b
if ping_b -c 1 -W 1; then fail "a suspended host answered"; fi
resume_host b
eventually ping_b -c 1 -W 1 >/dev/null 2>&1

echo "unplug under load, and replug"
ping_b -i 0.01 -s 20000 &>/dev/null &
pause 1
unplug
(($(<"$TBSIM/a/rings") + $(<"$TBSIM/b/rings") == 0)) || fail "rings outlived the cable"
plug
start_ip
