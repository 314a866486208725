VERBSCHECK := build/test/verbs/verbscheck
VERBS_LOADER := build/test/verbs/loader
VERBS_MOCK := build/test/verbs/mock/libcard.so

TEST_PROGRAMS += $(VERBSCHECK) $(VERBS_LOADER) $(VERBS_MOCK)

$(VERBSCHECK): $(wildcard verbs/test/verbscheck/*.[ch])
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -pthread -o $@ $(filter %.c,$^) -libverbs -lfabric

$(VERBS_LOADER): verbs/test/loader/loader.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $< -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/mock'

$(VERBS_MOCK): verbs/test/loader/card.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $<
	ln -sf $(@F) $(@D)/libibverbs.so.1
