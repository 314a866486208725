.PHONY: bench-verbs

ROUNDS ?= 5

build/test/verbs/wakeup: verbs/bench/wakeup/wakeup.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -pthread -o $@ $<

bench-verbs:
	@$(call deps,build test)
	$(MAKE) --no-print-directory $(CORE) $(VERBS_PRELOAD) build/test/verbs/wakeup build/osu/libmpi.so.0
	$(GO) test -trimpath -run '^$$' -bench . -benchtime $(ROUNDS)x ./verbs/bench
