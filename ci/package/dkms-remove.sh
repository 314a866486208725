#!/bin/sh
# Removes the built modules. One that is loaded stays until it is unloaded.
set -eu
module=odl_tb5/${ODL_VERSION:?}

[ ! -d "/var/lib/dkms/$module" ] || dkms remove "$module" --all
