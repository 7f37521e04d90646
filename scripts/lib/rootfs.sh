# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck disable=SC2154 # common.sh sets $repo and $tmp
# Making a Debian root image for the guest. Root is not needed.
# shellcheck source=scripts/lib/apt.sh
. "$repo/scripts/lib/apt.sh"

# bootstrap TARBALL MMDEBSTRAP_OPTION...
bootstrap() {
	apt_network_options >"$tmp/apt.conf"
	# In its user namespace mmdebstrap may not be able to enter our directories.
	cd /
	# shellcheck disable=SC2016
	TMPDIR=/var/tmp mmdebstrap --variant=apt --architectures=amd64 "${@:2}" \
		--aptopt="$(<"$tmp/apt.conf")" \
		--dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--customize-hook='rm "$1/etc/apt/apt.conf.d/99mmdebstrap"' \
		"$guest_suite" - "deb [signed-by=$keyring] $(debian_mirror) $guest_suite main" >"$1"
}

# make_root DIR MMDEBSTRAP_OPTION...: write DIR/root.img.
make_root() (
	step "installing Debian $guest_suite for the guest (a few minutes)" bootstrap "$1/root.tar" "${@:2}"
	cd "$1" || exit
	step "making its image" fakeroot sh -ec '
		mkdir root
		tar -C root --numeric-owner --exclude="./dev/*" -xf root.tar
		mke2fs -q -t ext4 -O ^has_journal -d root root.img 4G'
	rm -rf root root.tar
)
