STREAM_HEADERS := $(patsubst stream/%,build/%,$(wildcard stream/include/odl_tb5/*.h))
STREAM_API := $(CORE) $(CORE).0 $(STREAM_HEADERS) build/lib/pkgconfig/odl_tb5.pc
ALL += $(STREAM_API)
TEST_PROGRAMS += build/test/streamcheck build/test/stream-example build/test/dmabufcheck build/test/gpucheck

build/include/odl_tb5/%.h: stream/include/odl_tb5/%.h
	install -D -m 644 $< $@

# VERSION may differ from one make to the next.
build/lib/pkgconfig/odl_tb5.pc: stream/odl_tb5.pc.in FORCE
	@mkdir -p $(@D)
	@sed 's/@VERSION@/$(VERSION)/' $< >$@.new && mv $@.new $@

# The core's soname is this file's name, so linking with the core loads this.
$(CORE).0: stream/loader/loader.c $(SHIM) $(STREAM_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(FRONT_FLAGS) -Ibuild/include -DODL_CORE_DIR='"."' -Wl,-soname,$(@F) \
		$(LDFLAGS) -o $@ $(filter %.c,$^) -ldl -pthread

build/test/streamcheck: $(wildcard stream/test/testdata/*.[ch] internal/dmabuf/testdata/*.h)
build/test/stream-example: stream/example/hello.c
build/test/streamcheck build/test/stream-example: $(STREAM_HEADERS) | $(STREAM_API)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -Ibuild/include -Iinternal/dmabuf/testdata -o $@ $(filter %.c,$^) \
		-Lbuild/lib -lodl_tb5 -pthread -Wl,-rpath,'$$ORIGIN/../lib'

build/test/dmabufcheck build/test/gpucheck: build/test/%: internal/dmabuf/testdata/%.c \
		$(wildcard internal/dmabuf/testdata/*.h)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -o $@ $(filter %.c,$^) -libverbs
