# Installation and packages. See docs/install.md.
.PHONY: install uninstall install-module uninstall-module package test-package

# The release, for the packages, DKMS, odl_tb5.pc and odl --version.
VERSION ?= 0.1.0
PREFIX ?= /usr/local
# Where the system's libfabric and libibverbs are. Set it empty to keep an installation private.
SYSTEM_LIBDIR ?= $(patsubst %/,%,$(dir $(realpath $(shell $(CC) -print-file-name=libibverbs.so.1))))
NFPM_VERSION := 2.48.0
NFPM ?= $(ODL_CACHE)/bin/nfpm

COMPLETIONS := $(addprefix build/share/, \
	bash-completion/completions/odl zsh/site-functions/_odl fish/vendor_completions.d/odl.fish)
ALL += build/bin/odl_tb5_cli build/share/man/man1/odl.1 $(COMPLETIONS)

build/bin/odl: GO_BUILD += -ldflags='-X main.version=$(VERSION)'

build/bin/odl_tb5_cli: | build/bin/odl
	ln -sf odl $@

build/share/man/man1/odl.1: build/bin/odl
	@mkdir -p $(@D)
	$< man $(@D)

$(COMPLETIONS): build/bin/odl
	@mkdir -p $(@D)
	$< completion $(firstword $(subst -, ,$(subst /, ,$(@:build/share/%=%)))) >$@

# The scripts take these from the environment, where any character is safe.
INSTALL_TARGETS := install uninstall install-module uninstall-module package
$(INSTALL_TARGETS): export ODL_PREFIX = $(PREFIX)
$(INSTALL_TARGETS): export ODL_DESTDIR = $(DESTDIR)
$(INSTALL_TARGETS): export ODL_SYSTEM_LIBDIR = $(SYSTEM_LIBDIR)
$(INSTALL_TARGETS): export ODL_VERSION = $(VERSION)

# Under sudo nothing is built: root's PATH often lacks Go, and root's files would spoil build/.
install: $(if $(SUDO_USER),,all)
	@ci/package/install.sh install

uninstall:
	@ci/package/install.sh uninstall

install-module:
	@ci/package/module.sh install $(MODULE_SOURCES)

uninstall-module:
	@ci/package/module.sh uninstall

package: export ODL_DESKTOP_FILES = $(DESKTOP)
package: all
	@test -x '$(NFPM)' || GOBIN='$(ODL_CACHE)/bin' CGO_ENABLED=0 $(GO) install \
		github.com/goreleaser/nfpm/v2/cmd/nfpm@v$(NFPM_VERSION)
	ci/package/package.sh '$(NFPM)' "$$($(GO) env GOARCH)" $(MODULE_SOURCES)

test-package: package
	ci/package/check.sh build/dist
