NCCL_PLUGIN := build/lib/libnccl-net-ODL_TB5.so
# What NCCL and RCCL probe with and without NCCL_NET_PLUGIN=ODL_TB5, and OdinLink's name for RCCL.
NCCL_ALIASES := $(addprefix build/lib/,libnccl-net.so librccl-net.so librccl-net-ODL_TB5.so librccl_net_odl_tb5.so)
ALL += $(NCCL_PLUGIN) $(NCCL_ALIASES)
TEST_PROGRAMS += build/test/netcheck

.PHONY: test-nccl-ib test-nccl-gpu

$(NCCL_PLUGIN): $(wildcard cmd/nccl-net/*.[ch]) $(SHIM) shim/wanted.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(FRONT_FLAGS) -DODL_CORE_DIR='"."' $(LDFLAGS) -o $@ $(filter %.c,$^) -ldl -pthread

$(NCCL_ALIASES): | $(NCCL_PLUGIN)
	ln -sf $(notdir $(NCCL_PLUGIN)) $@

build/test/netcheck: $(wildcard cmd/nccl-net/test/testdata/*.[ch]) cmd/nccl-net/net_abi.h \
		$(wildcard internal/dmabuf/testdata/*.h)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -Icmd/nccl-net -Iinternal/dmabuf/testdata -o $@ $(filter %.c,$^) -ldl

# The same harness on NCCL's own InfiniBand transport, over our verbs device. It downloads NCCL.
test-nccl-ib: $(CORE) build/lib/libodl_tb5_verbs.so build/test/netcheck
	$(GO) test -trimpath -count=1 -tags nccl -run NCCLsOwn -v ./cmd/nccl-net/test

# Needs an NVIDIA GPU and PyTorch.
test-nccl-gpu: all
	cmd/nccl-net/test/gpu.sh
