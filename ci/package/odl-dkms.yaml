name: odl-dkms
arch: all
version: ${ODL_VERSION}
section: kernel
maintainer: The odl authors
license: GPL-2.0-only
description: |-
  Thunderbolt and USB4 driver for odl, as DKMS source
  The odl_tb5 kernel module, and a udev rule that gives group rdma its devices.
depends: [dkms]
# DKMS needs openssl to make its Secure Boot key.
recommends: [odl, openssl]
contents:
  - {src: root, dst: /, type: tree}
scripts:
  preremove: dkms-remove.sh
overrides:
  deb:
    scripts:
      postinstall: dkms-add.sh
rpm:
  scripts:
    # On an upgrade rpm runs the old package's preremove after the new one's postinstall.
    posttrans: dkms-add.sh
