# The kernel module. It is built from links in MODULE_DIR, so that builds for several kernels can coexist.

KDIR ?= /lib/modules/$(shell uname -r)/build
MODULE_DIR ?= build/module
MODULE_FLAGS ?=
# With uapi/, these are all that a build needs, as under DKMS.
MODULE_SOURCES := module/Kbuild $(filter-out %.mod.c module/probes.h,$(wildcard module/*.[ch]))

.PHONY: module
module:
	@test -f '$(KDIR)/Makefile' || { echo 'No kernel headers in $(KDIR): install them, or set KDIR.' >&2; exit 1; }
	@mkdir -p '$(MODULE_DIR)'
	@ln -sf $(abspath $(MODULE_SOURCES) module/uapi) '$(MODULE_DIR)'
	$(MAKE) -C '$(KDIR)' M='$(abspath $(MODULE_DIR))' $(MODULE_FLAGS) modules

TEST_PROGRAMS += build/test/portcheck
build/test/portcheck: $(wildcard module/test/*.[ch]) module/uapi/odl_tb5.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -pthread -D_GNU_SOURCE -Imodule/uapi -o $@ $(filter %.c,$^)
