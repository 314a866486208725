# shellcheck shell=bash
# The task page for a ring of four works as it is written, from the packages.
# guests: a+a2 b+b2 c+c2 d+d2
# timeout: 2400
start_reading cables=a-c,c2-b,b2-d,d2-a2 style=amd
follow_page docs/cluster.md
at_least 65536 echo $(($(on c total forwarded_bytes) + $(on d total forwarded_bytes)))
finish_reading
