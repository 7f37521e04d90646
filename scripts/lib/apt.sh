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
	[[ $mirror ]] || die "apt knows no Debian mirror: run apt-get update, or set DEBIAN_MIRROR"
	echo "$mirror"
}

# The host's proxy and clock settings, for an apt that has its own root.
apt_network_options() { apt-config dump | sed -nE '/^Acquire::(https?::|Check-)/p'; }

# private_apt PROGRAM ARGUMENT...: with its state in the directory $work.
# shellcheck disable=SC2154
private_apt() {
	"$1" -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=/dev/null \
		-o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -c "$work/apt.conf" "${@:2}"
}

# read_index deb|deb-src SUITE COMPONENT
read_index() {
	mkdir -p "$work/lists/partial"
	echo "$1 [signed-by=$keyring] $(debian_mirror) $2 $3" >"$work/sources.list"
	# The host's hooks would act on the host's own package lists.
	printf '#clear APT::Update;\nAPT::Sandbox::User "%s";\n' "$(id -un)" >"$work/apt.conf"
	step "reading Debian's index of $2" private_apt apt-get update --error-on=any
}
