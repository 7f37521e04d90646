#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The packages install in a fresh Debian root, whose kernel then runs perftest
# on a BAR. The user's configuration is the test machine's, test modules and all.
# shellcheck source=scripts/lib/kbuild.sh
. scripts/lib/kbuild.sh
# shellcheck source=scripts/lib/rootfs.sh
. scripts/lib/rootfs.sh
# shellcheck source=scripts/lib/qemu.sh
. scripts/lib/qemu.sh
. tests/lib/tap.sh

debs=$tmp/debs

# Start from the plain kernel's objects. objtool's record their directory.
seed_build() {
	[[ ! -d $tree/.build-deb ]] || return 0
	follow_moved_cache plain
	cp -a "$tree/.build-plain" "$tmp/seed"
	find "$tmp/seed/tools" -name '.*.cmd' -exec sed -i 's|/\.build-plain\b|/.build-deb|g' {} +
	mv "$tmp/seed" "$tree/.build-deb"
}

build_packages() {
	seed_build
	sed 's/$/\r/' "$cache/out/plain/config" | gzip >"$tmp/my config.gz"
	KERNEL_CONFIG="$tmp/my config.gz" scripts/deb "$debs"
	[[ $(cd "$debs" && echo *) == ibverbs-provider-loopback_*\ linux-headers-*\ linux-image-* ]]
}

no_test_code() {
	local unwanted='^CONFIG_((INFINIBAND|RDMA)_\w+_TEST|SUNRPC_XPRT_RDMA_PHYSICAL)='
	(($(grep -cE "$unwanted" "$cache/out/plain/config") >= 4))
	dpkg-deb -x "$debs"/linux-image-*.deb "$tmp/image"
	fails_with 1 '^$' grep -E "$unwanted" "$tmp"/image/boot/config-*
	[[ ! $(find "$tmp/image" -path '*/infiniband/*test*') ]]
	[[ $(find "$tmp/image" -name rdma_loopback.ko) ]]
}

client_builds() {
	dpkg-deb -x "$debs"/linux-headers-*.deb "$tmp/headers"
	mkdir "$tmp/client"
	echo 'obj-m += client.o' >"$tmp/client/Kbuild"
	printf '%s\n' '#include <linux/module.h>' '#include <rdma/peer_mem.h>' 'MODULE_LICENSE("GPL");' \
		'void *entry = ib_register_peer_memory_client;' >"$tmp/client/client.c"
	make -C "$tmp"/headers/usr/src/linux-headers-* M="$tmp/client" modules
	[[ $(modinfo -F depends "$tmp/client/client.ko") == ib_* ]]
}

# shellcheck disable=SC2016
install_packages() {
	mkdir -p "$tmp"/run/opt/{rootfs,installed}
	make_root "$tmp/run/opt/rootfs" --include=gawk,ibverbs-utils,iproute2,kmod,mount,perftest \
		--customize-hook="copy-in $debs /tmp" --customize-hook='chroot "$1" dpkg -iR /tmp/debs' \
		--customize-hook='cp "$1"/boot/vmlinuz-* "$1/tmp/kernel"' \
		--customize-hook="download /tmp/kernel $tmp/run/opt/installed/bzImage"
}

perftest_writes_the_bar() {
	cd "$tmp/run"
	ln -s "$repo" repo
	truncate -s 1G bar
	VM_ACCEL=${VM_ACCEL:-tcg} describe_machine installed
	timeout 600 qemu-system-x86_64 "${machine[@]/scripts\/guest\/init/tests/lib/installed-init}" || true
	tr -d '\r' <console | tee "$tmp/console"
	grep -x 'verdict: 0' "$tmp/console"
	grep -x '.*-peer-mem' "$tmp/console"
	grep -x 'ok  *the loopback provider' "$tmp/console"
	(($(od -An -v -tx4 -w4 -N $((2 << 20)) bar | grep -cE '11223344|44332211') == 1 << 18))
}

scripts/build plain
check "a missing configuration is refused" fails_with 1 'set KERNEL_CONFIG' env KERNEL_CONFIG=absent scripts/deb "$debs"
check "so is another file" fails_with 1 'not a kernel configuration' env KERNEL_CONFIG=COPYING scripts/deb "$debs"
check "the packages build" build_packages
check "test modules and 'physical' stay out" no_test_code
check "a client builds against the headers" client_builds
check "they install in a fresh root" install_packages
check "that kernel boots, and perftest fills a BAR through that provider" perftest_writes_the_bar
finish
