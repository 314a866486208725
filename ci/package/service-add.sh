#!/bin/sh
# Enables and starts odl.service when it is first installed. A later upgrade keeps the owner's choice.
set -eu
is_new=
[ ! -e /run/odl.service-is-new ] || is_new=yes
rm -f /run/odl.service-is-new
command -v systemctl >/dev/null || exit 0

action=try-restart
if [ "$is_new" ]; then
	systemctl enable odl.service || exit 0
	action=start
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload && systemctl $action odl.service || echo "odl.service did not start. Run 'odl doctor' for the fix." >&2
fi
