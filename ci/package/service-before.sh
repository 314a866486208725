#!/bin/sh
# Tells service-add.sh that odl.service is new here, as it is after a release that had none.
set -eu
[ -e /usr/lib/systemd/system/odl.service ] || : >/run/odl.service-is-new
