# shellcheck shell=bash
# Types the commands of a page of the manual into guests that have the packages, and compares what they print with the page.
# In a console block, "$" or "a$" is the prompt of guest a, "b$" that of b, and "each$" that of all.

# prepare_reader gives this guest the packages, a user, and the id that leads to the manual's address. Nothing is set up.
prepare_reader() {
	local -A ids=([a]=0x1a2b2907 [b]=0x1a2c0360 [c]=0x1a2d96d4 [d]=0x1a2e581e)
	install_with_systemd
	useradd --no-create-home me
	mkdir -p /etc/modprobe.d
	echo "options odl_tb5 host_id=${ids[$HOSTNAME]}" >/etc/modprobe.d/id.conf
}

# start_reading [SETTING...] lays the cables and prepares every guest. ./solver stands for the reader's MPI program.
start_reading() {
	lay_cables "$@"
	everywhere prepare_reader
	PATH=${PATH#"$REPO/build/bin:"}
	[[ $(command -v odl) == /usr/bin/odl ]] || fail "odl is not the installed one"
	start_ssh
	# A guest has one processor.
	export OMPI_MCA_rmaps_base_oversubscribe=1
	cat >"$SCRATCH/solver" <<-END
		#!/bin/sh
		[ "\$OMPI_COMM_WORLD_RANK" ] && mpi=openmpi4 || mpi=mpich4
		export HWLOC_COMPONENTS=$HWLOC_COMPONENTS HWLOC_PLUGINS_PATH=$HWLOC_PLUGINS_PATH
		exec $REPO/build/test/mpi/\$mpi/mpicheck -m 64k -n 2 p2p coll
	END
	chmod +x "$SCRATCH/solver"
}

sudo() { with_systemd env SUDO_USER=me "$@"; }

type_command() (cd "$SCRATCH" && eval "$1")

# start_command COMMAND runs it in a process group, which stop_commands ends.
start_command() {
	# shellcheck disable=SC2016
	cd "$SCRATCH" && setsid --wait bash -c 'echo $$ >>"started.$HOSTNAME" && eval "$1"' bash "$1"
}

stop_commands() {
	[[ -e $SCRATCH/started.$HOSTNAME ]] || return 0
	sed 's/^/-/' "$SCRATCH/started.$HOSTNAME" | xargs kill -- 2>/dev/null || true
	rm "$SCRATCH/started.$HOSTNAME"
}

# without_figures replaces what differs from run to run: numbers with their units, and the spaces that align them.
without_figures() { sed -E 's/[0-9][0-9.]*( ?(([KMGk]i?)?B|[Mnum]?s|µs)\b)?/N/g; s/[[:space:]]+/ /g; s/^ //; s/ $//'; }

# has_printed FILE LINE... is true if each line is in the file, but for its figures. "..." stands for anything.
has_printed() {
	local printed piece
	printed=$(without_figures <"$1")
	while IFS= read -r piece; do
		[[ $printed == *"$piece"* ]] || { missing=$piece && return 1; }
	done < <(printf '%s\n' "${@:2}" | grep -vF '[y/N]' | sed 's/\.\.\./\n/g' | without_figures)
}

# try_command PROMPT COMMAND SHOWN_LINE... runs it. One that ends in & goes on once it has printed those lines.
try_command() {
	local output missing='' status=0
	output=$(mktemp -p "$SCRATCH")
	echo "$1\$ $2"
	case $1:$2 in
	*'&') (on "${1:-a}" start_command "${2%&}" || true) &>"$output" & ;;
	each:*) (everywhere type_command "$2") &>"$output" || status=$? ;;
	*) (on "${1:-a}" type_command "$2") &>"$output" || status=$? ;;
	esac
	[[ $2 != *'&' ]] || (eventually has_printed "$output" "${@:3}") || true
	cat "$output"
	((status == 0)) || fail "its status is $status"
	has_printed "$output" "${@:3}" || echo "$2: $missing" >>"$SCRATCH/misprints"
	[[ $2 != 'sudo odl setup' ]] || eventually is_cluster_ready
}

is_cluster_ready() { odl doctor --quick &>/dev/null && (($(odl hosts | wc -l) == $(wc -w <<<"$GUESTS"))); }

# save_programs FILE writes out each Python block whose first line is a comment with its name.
save_programs() {
	awk -v dir="$SCRATCH" '/^```/ { file = "" } /^# [a-z]+\.py$/ { file = dir "/" $2 } file { print >file }' "$1"
}

# follow_page FILE tries every command of the page's console blocks, in order.
follow_page() {
	local lines line inside='' entry=() tried=0
	mapfile -t lines <"$1"
	save_programs "$1"
	for line in "${lines[@]}"; do
		if [[ $inside && ${entry[*]} && ($line == '```' || $line =~ ^[a-z]*\$\ ) ]]; then
			try_command "${entry[@]}"
			entry=() tried=$((tried + 1))
		fi
		if [[ $line == '```'* ]]; then
			[[ $line == '```console' ]] && inside=yes || inside=
		elif [[ $inside && $line =~ ^([a-z]*)\$\ (.*) ]]; then
			entry=("${BASH_REMATCH[@]:1}")
		elif [[ $inside ]]; then
			entry+=("$line")
		fi
	done
	everywhere stop_commands
	((tried > 0)) || fail "$1 has no command"
	echo "$1: $tried commands, after $SECONDS s"
}

finish_reading() {
	everywhere with_systemd systemctl stop odl
	[[ ! -e $SCRATCH/misprints ]] || fail "the manual shows what was not printed:"$'\n'"$(<"$SCRATCH/misprints")"
}
