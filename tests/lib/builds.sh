# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the suites that build the series in many ways. They have a source tree of
# their own, since stepping through the patches would outdate the test kernels.
# shellcheck source=scripts/lib/kbuild.sh
. scripts/lib/kbuild.sh
. tests/lib/tap.sh

source_tree=$cache/builds
mkdir -p "$source_tree"
# Kbuild cannot take a path into a checkout whose name has a space.
cp tests/lib/enabled-objects.mk "$source_tree/"

# check_out COUNT: bring the source tree to upstream plus that many patches.
check_out() {
	local id
	local -a patches=("${patches[@]:0:$1}")
	id=$(patched_tree)
	GIT_INDEX_FILE=$source_tree/.index git -C "$source_tree" --git-dir="$tree/.git" --work-tree=. \
		read-tree -u --reset "$id"
}

# use_build NAME [MAKE_VARIABLE...]: what bmake runs from now on.
use_build() { build=$source_tree/.build-$1 variables=("${@:2}"); }
bmake() { make -C "$source_tree" -s -j"$(nproc)" O="$build" "${variables[@]}" "$@"; }

# configure: allnoconfig plus the settings on standard input. The last one wins.
configure() {
	clean_lines | awk -F= '{ last[$1] = $0 } END { for (symbol in last) print last[symbol] }' >"$tmp/config"
	bmake KCONFIG_ALLCONFIG="$tmp/config" allnoconfig
	# find_objects would read the last configuration.
	bmake syncconfig
}

# Settings that enable every file which the series touches.
everything() {
	feature_fragments | xargs -d "\n" cat
	cat kconfig-fragments/vm.config tests/compile-only.config
	printf 'CONFIG_%s=y\n' FTRACE ENABLE_DEFAULT_TRACERS
}

# The object of each C file that the series adds or edits, as Kbuild names it.
series_objects() {
	touched_files | sed -n '/^tools\//d; s|/amd/amdkfd/|/amd/amdgpu/../amdkfd/|; s/\.c$/.o/p'
}

# Set $objects to those that the present tree and configuration build.
find_objects() {
	# shellcheck disable=SC2016
	WANTED=$(series_objects | paste -sd' ') bmake run-command \
		KBUILD_RUN_COMMAND='+$(MAKE) $(build)=. -f $(srctree)/enabled-objects.mk enabled-objects' \
		>"$tmp/objects"
	mapfile -t objects <"$tmp/objects"
	((${#objects[@]}))
}

# symbols NM_OPTION FILE...: the names in those files of the build.
symbols() { (cd "$build" && nm -j "$@") | sort -u; }

# warnings LOG: without the positions, which a patch may move.
warnings() { sed -nE '/\b([Ww]arning|WARNING|error):/ { s/:[0-9]+//g; p }' "$1" | sort -u; }
