# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Running Kbuild in the cached kernel tree.
# shellcheck source=scripts/lib/series.sh
. "${BASH_SOURCE[0]%/*}/series.sh"

[[ $cache != *[[:space:]:]* ]] ||
	die "Kbuild cannot work in '$cache'; set PEER_MEM_CACHE to a path without spaces or colons"
unset ARCH CROSS_COMPILE KBUILD_OUTPUT KCONFIG_CONFIG
select_series linux
"$repo/scripts/fetch" linux

# Keep other kernel builds out until this shell ends.
lock_builds() {
	[[ ! ${builds_locked-} ]] || return 0
	exec 6>>"$cache/build.lock"
	flock -n 6 || { say "waiting for another kernel build"; flock 6; }
	builds_locked=1
}

# kmake FLAVOUR ARGUMENT...
kmake() (
	lock_builds
	make -C "$tree" -j"$(nproc)" O=".build-$1" LOCALVERSION= "${@:2}"
)

# objtool's build records absolute paths, and every object depends on objtool:
# left alone, moving the cache would rebuild the whole kernel.
follow_moved_cache() {
	local build=$tree/.build-$1 old
	[[ -f $build/Makefile && -d $build/tools ]] || return 0
	old=$(sed -n 's|^include \(.*\)/Makefile$|\1|p' "$build/Makefile")
	[[ $old && $old != "$tree" ]] || return 0
	OLD=$old/ NEW=$tree/ find "$build/tools" "$build/Makefile" \( -name '.*.cmd' -o -name Makefile \) \
		-exec perl -pi -e 's/\Q$ENV{OLD}/$ENV{NEW}/g' {} +
}
