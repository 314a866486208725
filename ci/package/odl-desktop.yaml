name: odl-desktop
arch: ${ODL_ARCH}
version: ${ODL_VERSION}
section: net
maintainer: The odl authors
license: MIT
description: |-
  Tray icon and shared folder for odl
  odl_tb5_daemon, a user service that watches the cables, runs link tests and shares
  a folder with paired hosts, and odl_tb5_tray, which shows it in a panel.
recommends: [xdg-utils]
contents:
  - {src: root, dst: /, type: tree}
overrides:
  deb:
    depends: [odl, "default-dbus-session-bus | dbus-session-bus"]
  rpm:
    depends: [odl, dbus]
