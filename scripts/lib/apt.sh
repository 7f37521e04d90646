# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck disable=SC2034 # the variables are for the caller
# Where Debian's archive is. The host's apt configuration is only read.

guest_suite=trixie
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

debian_mirror() {
	local mirror=${DEBIAN_MIRROR-}
	# shellcheck disable=SC2016
	: "${mirror:=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}"
	echo "${mirror:-http://deb.debian.org/debian}"
}

# The host's proxy and clock settings, for an apt that has its own root.
apt_network_options() { apt-config dump | sed -nE '/^Acquire::(https?::|Check-)/p'; }
