# The desktop service and the tray. ci/package/package.sh gives these files a package of their own.
DESKTOP_PROGRAMS := build/bin/odl_tb5_daemon build/bin/odl_tb5_tray
DESKTOP_UNIT := build/lib/systemd/user/odl-tb5-daemon.service
DESKTOP_ACTIVATION := build/share/dbus-1/services/com.odinlink.Tb5Daemon.service
DESKTOP_ENTRY := build/share/applications/odl-tb5-tray.desktop
DESKTOP := $(DESKTOP_PROGRAMS) $(DESKTOP_UNIT) $(DESKTOP_ACTIVATION) $(DESKTOP_ENTRY)
ALL += $(DESKTOP)

.PHONY: test-folder test-tray bench-folder

$(DESKTOP_PROGRAMS): FORCE
	$(GO_BUILD) -ldflags='-X main.version=$(VERSION)' -o $@ ./cmd/$(@F)

$(DESKTOP_UNIT): cmd/odl_tb5_daemon/odl-tb5-daemon.service
$(DESKTOP_ACTIVATION): cmd/odl_tb5_daemon/com.odinlink.Tb5Daemon.service
$(DESKTOP_ENTRY): cmd/odl_tb5_tray/odl-tb5-tray.desktop
$(DESKTOP_UNIT) $(DESKTOP_ACTIVATION) $(DESKTOP_ENTRY):
	install -D -m 644 $< $@

# A 2 GiB file and 10,000 small ones, through an unplug and a kill of each daemon. It needs 5 GiB of disk.
test-folder: $(DESKTOP)
	@$(call deps,desktop)
	$(GO_TEST) -v -run TestFilesOutlast ./internal/desktop/test -full

# The tray in Xfce's panel, under Xvfb. It leaves its screenshots in build/tray.
test-tray: $(DESKTOP)
	@$(call deps,desktop panel)
	$(GO_TEST) -v -run TestInAPanel ./internal/desktop/test -screenshots '$(CURDIR)/build/tray'

bench-folder: $(DESKTOP)
	@$(call deps,desktop)
	$(GO_TEST) -run '^$$' -bench . -benchtime 3x ./internal/desktop/test
