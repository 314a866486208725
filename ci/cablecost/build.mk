# What the module's path costs. See docs/internals/cable-cost.md.
.PHONY: bench-cable

build/test/cablecost: FORCE
	$(GO_BUILD) -o $@ ./ci/cablecost
	$(GO_BUILD) -o $@-end-timed ./ci/cablecost/end
	GO='$(GO)' ci/cablecost/build.sh $@-end

bench-cable: all build/test/cablecost build/test/rig
	@$(call deps,test vm)
	ci/cablecost/prepare-release.sh $(OR_SKIP)
	ODL_VM_CHECKS=0 ODL_VM_ICOUNT=1 ci/vm/run-stock.sh 6.12 ci/cablecost/counts.sh $(OR_SKIP)
	ODL_VM_CHECKS=0 ci/vm/run.sh 6.12 ci/cablecost/speed.sh $(OR_SKIP)
