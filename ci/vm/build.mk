# The kernel module's tests, in QEMU. See docs/internals/test-vm.md.
.PHONY: test-vm test-vm-short test-vm-kasan test-vm-stock test-vm-stock-short test-vm-stock-programs test-manual bench-odl0 lint-module
LINT += lint-module
TEST_PROGRAMS += build/test/exchange build/test/rig

build/test/exchange: FORCE
	$(GO_BUILD) -o $@ ./ci/vm/exchange

build/test/rig: FORCE
	$(GO_BUILD) -o $@ ./ci/rig

# Status 77 is a skip that has already said why. With CI=true the scripts never give it.
OR_SKIP := || [ $$? = 77 ]

test-vm: test-programs
	@$(call deps,demo vm)
	ci/vm/prepare-release.sh
	ci/vm/run.sh 6.1 --all $(OR_SKIP)
	ci/vm/run.sh 6.12 --all $(OR_SKIP)

test-vm-short: test-programs
	@$(call deps,demo vm)
	ci/vm/run.sh 6.12 --short $(OR_SKIP)

test-vm-kasan: test-programs
	@$(call deps,demo vm kasan)
	ci/vm/prepare-release.sh
	ci/vm/run.sh kasan --all

# On the stock Thunderbolt driver. See docs/internals/rig.md.
test-vm-stock: test-vm-stock-programs
	ci/vm/run-stock.sh 6.12,6.1 --all $(OR_SKIP)
	ci/vm/run-stock.sh 6.1,6.12 --all $(OR_SKIP)

test-vm-stock-short: build/test/exchange build/test/rig
	@$(call deps,vm)
	ci/vm/run-stock.sh 6.12,6.1 --short $(OR_SKIP)

test-manual: test-vm-stock-programs
	ODL_PAGES_PATH=$$(ci/conda-env.sh pytorch)/bin ci/vm/run-stock.sh 6.12,6.1 manual manual-ring $(OR_SKIP)

test-vm-stock-programs:
	@$(call deps,build demo test vm ssh)
	$(MAKE) test-programs package
	if command -v micromamba >/dev/null; then $(MAKE) bench-programs HOSTS=a,b; fi
	ci/vm/prepare-stock.sh $(OR_SKIP)

bench-cable: bench-odl0

bench-odl0: all
	@$(call deps,test vm)
	ODL_VM_CHECKS=0 ODL_VM_ICOUNT=1 ODL_VM_CPUS=1 ci/vm/run.sh 6.12 ci/vm/bench-odl0.sh $(OR_SKIP)

lint-module:
	@$(call deps,vm lint)
	ci/vm/lint.sh $(OR_SKIP)
