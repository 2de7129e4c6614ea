# shellcheck shell=bash
# The guest's kernel: the distribution's stock package, unpacked into a cache and never installed,
# so the host's boot set-up is untouched.

# What the guest needs to reach its disk, the host's /usr and its output, and what jails mount.
readonly KERNEL_MODULES=(
	virtio_pci virtio_blk virtio_console virtio_rng 9pnet_virtio 9p crc32c_generic ext4 overlay veth
)

# kernel_dependencies PACKAGE PREFIX: prints the dependencies of PACKAGE that start with PREFIX.
kernel_dependencies() {
	LC_ALL=C apt-cache depends "$1" 2>/dev/null |
		awk -v prefix="$2" '$1 == "Depends:" && index($2, prefix) == 1 { print $2 }'
}

# kernel_download: puts the kernel's packages in the current folder.
kernel_download() {
	local image
	local -a modules
	image=$(kernel_dependencies "linux-image-$(dpkg --print-architecture)" linux-image-)
	# Ubuntu names its kernel differently, and ships the modules apart.
	[[ $image ]] || image=$(kernel_dependencies linux-image-virtual linux-image-)
	[[ $image ]] || return 1
	mapfile -t modules < <(kernel_dependencies "$image" linux-modules-)
	echo "guest: downloading $image, to unpack it into a cache" >&2
	apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$image" "${modules[@]}" >&2
}

# kernel_unpack TREE: unpacks the kernel's packages into the new folder TREE.
kernel_unpack() (
	local package
	command -v apt-get >/dev/null ||
		die "no apt here; set SBXRUN_GUEST_KERNEL to a folder with boot/vmlinuz-* and lib/modules"
	mkdir "$1"
	cd "$1" || exit
	kernel_download || { "$GUEST_DIR/../setup/packages" refresh >&2 && kernel_download; } ||
		die "cannot download a kernel package"
	for package in ./*.deb; do dpkg-deb --extract "$package" .; done
	[[ -e lib ]] || ln -s usr/lib lib
	depmod --basedir . "$(kernel_release .)"
)

# kernel_release TREE: prints the release of the newest kernel in TREE.
kernel_release() {
	find "$1/boot" -name 'vmlinuz-*' -printf '%f\n' | sort -V | sed -n '$s/^vmlinuz-//p'
}

# kernel_copy_modules TREE RELEASE DIR: copies the modules, named so that they sort in load order.
kernel_copy_modules() {
	local module target
	local -i order=100
	modprobe --all --dirname "$1" --set-version "$2" --show-depends "${KERNEL_MODULES[@]}" |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
		while read -r module; do
			target=$3/$((order++)).ko
			case $module in
			*.xz) xz --decompress --stdout "$module" ;;
			*.zst) zstd --decompress --stdout "$module" ;;
			*) cat "$module" ;;
			esac >"$target"
		done
}

# kernel_prepare DIR WORK: makes DIR/vmlinuz and DIR/modules, unless they are there.
kernel_prepare() (
	local -r dir=$1 work=$2
	local tree=${SBXRUN_GUEST_KERNEL:-} release
	mkdir -p "$dir"
	# Guests start side by side.
	exec 9>"$dir/lock"
	flock 9
	[[ ! -e $dir/vmlinuz ]] || return 0

	if [[ ! $tree ]]; then
		tree=$work/kernel
		kernel_unpack "$tree"
	fi
	release=$(kernel_release "$tree")
	[[ $release ]] || die "no boot/vmlinuz-* in $tree"
	rm -rf "$dir/modules"
	mkdir "$dir/modules"
	kernel_copy_modules "$tree" "$release" "$dir/modules"
	# Last and atomic, since it marks the cache as complete.
	cp "$tree/boot/vmlinuz-$release" "$dir/vmlinuz.new"
	mv "$dir/vmlinuz.new" "$dir/vmlinuz"
)
