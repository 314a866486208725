# shellcheck shell=bash
# Counts what odl and TCP cost on the stock driver.
# guests: a+b
# timeout: 1800
lay_cables
# The two processors take turns on one clock, so a process that spins would often seem to have stopped.
start_odl poll_grace_us=100000
wait_all_up
start_ip
start_fakegpu
build/test/cablecost counts "$(devices a)" "$(devices b)"
