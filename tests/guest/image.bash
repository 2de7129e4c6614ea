# shellcheck shell=bash
# What the guest boots from: a small initrd, and an ext4 root that borrows the host's /usr.

readonly IMAGE_USER=tester IMAGE_UID=12345

# What compilers, interpreters, bats and systemd's logins read in /etc. None of it is secret.
readonly IMAGE_ETC=(
	alternatives 'java-*' 'python3*' dbus-1 fonts gdb inputrc ld.so.cache localtime login.defs
	mime.types os-release pam.d perl protocols security services shells ssl/certs ssl/openssl.cnf
	terminfo
)

# image_make_initrd WORK MODULES: makes WORK/initrd.
image_make_initrd() {
	local -r tree=$1/initrd-tree
	mkdir -p "$tree"/{bin,dev,new}
	cp "$(command -v busybox)" "$tree/bin/busybox"
	cp "$GUEST_DIR/inside/init" "$tree/init"
	cp -r "$2" "$tree/modules"
	(cd "$tree" && find . | cpio --create --format=newc --owner=0:0 --quiet) >"$1/initrd"
}

# image_copy_etc ROOT: copies the host's share of /etc, less what the caller may not read.
image_copy_etc() {
	local -a paths
	local pattern
	mapfile -t paths < <(for pattern in "${IMAGE_ETC[@]}"; do compgen -G "/etc/$pattern" || true; done)
	find "${paths[@]}" \( -type l -o -readable \) ! -name opasswd -print0 |
		cpio --pass-through --null --make-directories --quiet "$1"
}

# image_write_etc ROOT: writes the accounts and names. Only the host's system accounts are kept.
image_write_etc() {
	local -r etc=$1/etc
	awk -F: '$3 < 1000 || $3 == 65534' /etc/passwd >"$etc/passwd"
	awk -F: '$3 < 1000 || $3 == 65534 { print $1 ":x:" $3 ":" }' /etc/group >"$etc/group"
	echo "$IMAGE_USER:x:$IMAGE_UID:$IMAGE_UID::/home/$IMAGE_USER:/bin/bash" >>"$etc/passwd"
	echo "$IMAGE_USER:x:$IMAGE_UID:" >>"$etc/group"
	printf '%s:*:1::::::\n' root "$IMAGE_USER" >"$etc/shadow"
	printf '%s: files\n' passwd group shadow hosts services protocols >"$etc/nsswitch.conf"
	printf '%s localhost guest\n' 127.0.0.1 ::1 >"$etc/hosts"
	echo guest >"$etc/hostname"
	echo 0123456789abcdef0123456789abcdef >"$etc/machine-id"
	ln -s ../proc/self/mounts "$etc/mtab"
}

# image_write_units ROOT: adds the service that runs the job under systemd.
image_write_units() {
	local -r units=$1/etc/systemd/system
	local unit
	mkdir -p "$units"
	cp "$GUEST_DIR/inside/job.service" "$units/"
	# These would clean, probe or retune a machine that has no need of it, slowly.
	for unit in systemd-{udevd,udev-trigger,sysctl,binfmt,modules-load,random-seed,sysusers}.service \
		systemd-{tmpfiles-setup,tmpfiles-setup-dev,journal-catalog-update,firstboot}.service \
		ldconfig.service tmp.mount timers.target; do
		ln -s /dev/null "$units/$unit"
	done
}

# image_make_disk WORK PAYLOAD COMMAND...: makes WORK/disk. PAYLOAD is a folder, or empty.
image_make_disk() {
	local -r disk=$1/disk root=$1/root payload=$2
	local name
	shift 2
	mkdir -p "$root"/{dev,etc,guest/bin,payload,proc,root,run,sys,usr,var/log,"home/$IMAGE_USER"}
	mkdir -m 1777 "$root"/{scratch,tmp,var/tmp}
	ln -s ../run "$root/var/run"
	for name in bin sbin lib lib64; do
		[[ ! -e /usr/$name ]] || ln -s "usr/$name" "$root/$name"
	done
	image_copy_etc "$root"
	image_write_etc "$root"
	image_write_units "$root"

	cp "$GUEST_DIR/inside/job" "$root/guest/"
	cp "$GUEST_DIR/inside/as-user" "$root/guest/bin/"
	printf '%s\0' "$@" >"$root/guest/command"
	[[ ! $payload ]] || cp -R --no-dereference --preserve=mode,timestamps "$payload/." "$root/payload"
	chmod -R u+w,a+rX "$root/payload"

	mkfs.ext4 -q -O ^has_journal -N 262144 -E root_owner=0:0 -d "$root" "$disk" 4G >/dev/null
}
