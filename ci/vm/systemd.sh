# shellcheck shell=bash
# Gives a guest systemd and modprobe, so that the packages' scripts, odl.service and odl setup run as on a user's machine.

# start_systemd starts one with no units of its own, as process 1 of a namespace. odld's log is /run/odld.log.
start_systemd() {
	local dir target
	[[ -x /lib/systemd/systemd ]] || skip "this scenario needs Debian's systemd"
	make_writable /usr /etc
	for dir in /var/lib /etc/systemd/system /usr/lib/systemd/system{,-generators}; do mount -t tmpfs tmpfs "$dir"; done
	for target in sysinit basic multi-user shutdown; do
		printf '%s\n' '[Unit]' AllowIsolate=yes DefaultDependencies=no >/usr/lib/systemd/system/$target.target
	done
	# systemd names the guest after this file.
	echo "$HOSTNAME" >/etc/hostname
	mkdir /etc/systemd/system/odl.service.d
	printf '%s\n' '[Service]' StandardOutput=append:/run/odld.log >/etc/systemd/system/odl.service.d/log.conf
	rm -rf /run/systemd /run/odld.log
	: >/run/systemd.log
	container=other unshare --pid --fork --mount-proc --cgroup bash -c 'mount --bind /run/systemd.log /dev/console &&
		exec /lib/systemd/systemd --unit=multi-user.target --log-target=console' </dev/null &>/run/systemd.log &
	eventually test -S /run/systemd/private
	echo "$(<"/proc/$!/task/$!/children")" >/run/systemd.pid
}

# with_systemd COMMAND... runs a program in that namespace. systemd answers no other.
with_systemd() { nsenter --target $(($(</run/systemd.pid))) --pid --mount --root --wd="$PWD" "$@"; }

# install_module lets modprobe find the module that was built from odl-dkms, and those that it needs.
install_module() {
	local verb file module modules
	module=$(prepared "packaged/$KERNEL/odl_tb5.ko")
	modules=/lib/modules/$(uname -r)
	make_writable /usr
	mkdir -p "$modules"
	mount -t tmpfs tmpfs "$modules"
	while read -r verb file; do
		[[ $verb != insmod ]] || cp "$file" "$modules"
	done < <(modprobe -d "$KERNEL_DIR" --all --show-depends thunderbolt ib_uverbs)
	cp "$module" "$modules"
	depmod 2>/dev/null
}

# install_with_systemd installs both packages in this guest, and loads nothing. systemd sees only the mounts made before it.
install_with_systemd() {
	install_module
	start_systemd
	install_odl with_systemd
}
