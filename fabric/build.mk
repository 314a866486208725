# Long runs of the core's tests, outside CI. See docs/internals/protocol.md.
SCHEDULES ?= 1000000
FUZZTIME ?= 1m

.PHONY: simulate fuzz-core

simulate:
	fabric/planted-bugs.sh
	$(GO) test -trimpath -timeout 0 -run Simulation ./fabric -schedules $(SCHEDULES)

fuzz-core:
	for target in .:Frames .:Slots .:ParseAddress socket:Records internal/wire:Parsers internal/ring:BrokenPeer internal/settings:Faults internal/settings:Cables internal/settings:BufferLimit; do \
		$(GO) test -trimpath -run '^$$' -fuzz "Fuzz$${target#*:}" -fuzztime $(FUZZTIME) "./fabric/$${target%:*}" || exit; \
	done
