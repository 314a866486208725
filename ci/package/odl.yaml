name: odl
arch: ${ODL_ARCH}
version: ${ODL_VERSION}
section: net
maintainer: The odl authors
license: MIT
description: |-
  RDMA over a Thunderbolt or USB4 cable
  The odl command, the routing daemon odld, a libfabric provider, a verbs provider,
  a C stream library, the Python package odl_tb5 and an NCCL plugin. A real cable
  also needs odl-dkms.
suggests: [odl-dkms, python3, python3-numpy, python3-lz4]
contents:
  - {src: root, dst: /, type: tree}
scripts:
  preinstall: service-before.sh
  postinstall: service-add.sh
  preremove: service-remove.sh
overrides:
  deb:
    depends: ["libc6 (>= ${ODL_GLIBC})"]
    recommends: [libfabric1, libibverbs1]
  rpm:
    depends: ["glibc >= ${ODL_GLIBC}"]
    recommends: [libfabric, libibverbs]
deb:
  triggers:
    activate_noawait: [ldconfig]
