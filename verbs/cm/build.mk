# verbs/build.mk links this directory's C into the preload library.
$(VERBS_PRELOAD): verbs/cm/rdmacm/library.h

TEST_PROGRAMS += build/test/cmcheck

build/test/cmcheck: verbs/cm/testdata/cmcheck.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -pthread -o $@ $< -lrdmacm -libverbs
