.PHONY: soak

SOAK_TIME ?= 20m
SOAK_STATION := build/test/soak-station
TEST_PROGRAMS += $(SOAK_STATION)

$(SOAK_STATION): $(wildcard soak/station/*.[ch]) verbs/test/verbscheck/side.c verbs/test/verbscheck/check.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -Iverbs/test/verbscheck -o $@ $(filter %.c,$^) -libverbs -lfabric

soak: all $(SOAK_STATION)
	$(GO) test -trimpath -count=1 -timeout 0 -v -run TestSoak ./soak -args -time=$(SOAK_TIME) $(SOAK_SEED:%=-seed=%)
