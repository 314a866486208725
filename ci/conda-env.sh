#!/usr/bin/env bash
# Prints the prefix of a named conda-forge environment, creating it on first use.
# Exits 77 when micromamba is missing, so that callers can skip; with CI=true that is a failure.
set -euo pipefail

name=${1:?usage: conda-env.sh NAME}
case $name in
mpich) packages=("mpich=5") ;;
mpich41) packages=("mpich=4.1.*=h*") ;;
mpich43) packages=("mpich=4.3.*=h*") ;;
mvapich) packages=("mvapich=4.1") ;;
impi) packages=("impi_rt=2021") ;;
openmpi5) packages=("openmpi=5") ;;
osu) packages=(--no-deps "mvapich=4.1") ;;
rdma65) packages=("rdma-core=65") ;;
nccl) packages=("nccl>=2.30") ;;
python) packages=("python=3.11" "numpy=2" lz4 pytest "ruff=0.16" "mypy=2.3") ;;
*)
	echo "conda-env.sh: no environment is called '$name'" >&2
	exit 2
	;;
esac

root=${ODL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/odl}/env
prefix=$root/$name
mkdir -p "$root"
exec 9>"$prefix.lock"
flock 9
if [[ $(cat "$prefix.done" 2>/dev/null) != "${packages[*]}" ]]; then
	if ! command -v micromamba >/dev/null; then
		echo "conda-env.sh: the '$name' environment needs micromamba, which is not installed" >&2
		[[ ${CI:-} == true ]] && exit 1
		exit 77
	fi
	rm -rf "$prefix"
	micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "${packages[@]}" >&2
	echo "${packages[*]}" >"$prefix.done"
fi
echo "$prefix"
