#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# "make demo" works from the tarball and from a clone of the last commit, in a
# folder with a space in its name, for a user who is not root. That user gets a
# copy of the built cache, so the first download and build are not tested here.
# shellcheck source=scripts/lib/common.sh
. scripts/lib/common.sh
. tests/lib/tap.sh

home=$tmp/home
folder="$home/my projects"

as_user() {
	local -a become=()
	((EUID)) || become=(setpriv --reuid=65534 --regid=65534 --clear-groups)
	"${become[@]}" env -i -C "$folder" HOME="$home" PATH=/usr/bin:/bin "$@"
}

prepare() {
	scripts/vm -- true
	mkdir -p "$folder" "$home/.cache/rdma-peer-mem"
	(cd "$cache" && cp -a --parents out linux/.git rdma-core/.git "$home/.cache/rdma-peer-mem")
	scripts/dist "$folder"
	git clone -q --bare --no-local "$repo" "$folder/origin.git"
	chmod 755 "$tmp"
	((EUID)) || chown -R 65534:65534 "$home"
	(($(as_user id -u)))
}

demo() { prints 'RDMA moved data to and from the BAR and the DAX file' as_user make -C "$1" demo; }

from_tarball() {
	as_user tar -xf "$folder"/rdma-peer-mem-*.tar.gz --one-top-level=unpacked --strip-components=1
	demo unpacked
}

from_clone() {
	as_user git clone -q "file://$folder/origin.git" clone
	demo clone
}

check "a tarball, a repository and a user" prepare
check "the demo runs from the tarball" from_tarball
check "the demo runs from a clone" from_clone
finish
