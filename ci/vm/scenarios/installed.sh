# shellcheck shell=bash
# Installed in any prefix, odl is found by the system's libibverbs and libfabric with no variable.
start_cables
libdir=/usr/lib/$(uname -m)-linux-gnu
prefix="$SCRATCH/my tools"

# The guest's file system is read-only, so the links go into layers over it.
load_stock overlay
unshare --mount bash -euo pipefail -s "$libdir" "$prefix" <<'END'
for dir in "$1" /etc; do
	mkdir -p "$SCRATCH"/{upper,work}"$dir"
	mount -t overlay -o "lowerdir=$dir,upperdir=$SCRATCH/upper$dir,workdir=$SCRATCH/work$dir" overlay "$dir"
done
ODL_PREFIX=$2 ODL_SYSTEM_LIBDIR=$1 ci/package/install.sh install
ibv_devinfo -d odl_tb5_0 | grep PORT_ACTIVE
fi_info -p odl | grep 'provider: odl'
"$2/bin/odl" doctor --quick | tee "$SCRATCH/findings"
[[ $(grep -c '^ok ' "$SCRATCH/findings") == 10 ]]
END
