.PHONY: test test-go lint

XDG_CACHE_HOME ?= $(HOME)/.cache
ODL_CACHE ?= $(XDG_CACHE_HOME)/odl
GOLANGCI_LINT_VERSION := 2.13.2
GOLANGCI_LINT := $(ODL_CACHE)/bin/golangci-lint

# $(call deps,GROUPS) installs what is missing, and goes on with a warning where it cannot.
deps = ci/deps.sh $(1) || test $$? -eq 77
# $(call sources,PATTERNS) lists the project's own files, whether or not they are committed yet.
sources = git ls-files -z --cached --others --exclude-standard -- $(1)

# One package at a time: the end-to-end tests poll, and would starve each other of cores.
GO_TEST := $(GO) test -trimpath -p 1 -count=1 -timeout 30m

test:
	@$(call deps,build demo test desktop vm)
	@rm -f build/skipped.txt
	$(MAKE) test-go
	$(MAKE) test-vm-short
	$(MAKE) test-vm-stock-short
	@test ! -f build/skipped.txt || cat build/skipped.txt

test-go: test-programs
	$(GO_TEST) -race ./fabric/...
	$(GO_TEST) $$($(GO) list ./... | grep -v '^odl/fabric')

lint:
	@$(call deps,build lint)
	@$(GOLANGCI_LINT) version --short 2>/dev/null | grep -qx $(GOLANGCI_LINT_VERSION) || \
		GOBIN=$(ODL_CACHE)/bin CGO_ENABLED=0 $(GO) install \
		github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)
	$(GO) vet -trimpath ./...
	GOFLAGS=-trimpath $(GOLANGCI_LINT) run ./...
	$(call sources,'*.sh' .ci/run) | xargs -0 shellcheck --external-sources
	$(call sources,'*.[ch]' ':!module') | xargs -0 clang-format --dry-run --Werror
	$(if $(LINT),$(MAKE) $(LINT))
