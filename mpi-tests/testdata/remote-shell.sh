#!/bin/sh
# Stands in for ssh: remote-shell.sh HOST COMMAND... runs COMMAND on this machine.
set -eu
scratch=$TMPDIR/$1
shift
mkdir -p "$scratch"
exec env -i PATH="$PATH" HOME="$HOME" TMPDIR="$scratch" sh -c "$*"
