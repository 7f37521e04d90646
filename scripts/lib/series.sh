# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The two patch series, and the git plumbing that applies them.
# shellcheck source=scripts/lib/common.sh
. "${BASH_SOURCE[0]%/*}/common.sh"

# The result must not depend on the caller's git configuration or repository.
# shellcheck disable=SC2046
unset $(git rev-parse --local-env-vars) GIT_DIFF_OPTS GIT_EXTERNAL_DIFF GIT_DEFAULT_HASH
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 \
	GIT_LITERAL_PATHSPECS=1 GIT_TEMPLATE_DIR='' \
	GIT_COMMITTER_NAME=series GIT_COMMITTER_EMAIL=series@localhost \
	GIT_AUTHOR_NAME=upstream GIT_AUTHOR_EMAIL=upstream@localhost
git() {
	command git -c core.attributesFile=/dev/null -c core.excludesFile=/dev/null \
		-c init.defaultBranch=main -c gc.auto=0 -c maintenance.auto=false "$@"
}

# select_series linux|rdma-core: set $project, $series, $patch_dir, the
# array $patches, and $tree, the cached upstream repository.
select_series() {
	local name
	project=$1
	case $project in
	linux)
		series=$repo/series patch_dir=$repo/patches
		tree=$cache/linux${KERNEL_SRC:+-user}
		;;
	rdma-core)
		patch_dir=$repo/patches/rdma-core series=$repo/patches/rdma-core/series
		tree=$cache/rdma-core
		;;
	*) usage ;;
	esac
	[[ -f $series ]] || die "$series is missing"
	patches=()
	while read -r name _; do
		[[ -f $patch_dir/$name ]] || die "$series lists '$name', which is not in $patch_dir"
		patches+=("$patch_dir/$name")
	done < <(clean_lines "$series")
}

# Every path that the series adds, edits or removes.
touched_files() {
	((${#patches[@]} == 0)) || git -C / apply --numstat "${patches[@]}" | cut -f3 | sort -u
}

# source_of PATH: where the checkout keeps the new file PATH.
source_of() {
	case $project:$1 in
	linux:tools/testing/selftests/rdma/*) echo "tests/selftests/${1#*/rdma/}" ;;
	*) echo "src/$project/$1" ;;
	esac
}

# The reverse: the upstream path of every source file, editors' litter aside.
source_paths() {
	local -a files=(\( -type f -o -type l \) ! -name '*~' ! -name '.*.sw?' ! -name '*#*')
	{
		[[ ! -d $repo/src/$project ]] ||
			find "$repo/src/$project" "${files[@]}" -printf '%P\n'
		[[ $project != linux || ! -d $repo/tests/selftests ]] ||
			find "$repo/tests/selftests" "${files[@]}" \
				-printf 'tools/testing/selftests/rdma/%P\n'
	} | sort
}

# Print the id of the git tree "base plus patches". No work tree is touched.
patched_tree() {
	local patch ref
	ref=refs/patched/$({ git -C "$tree" rev-parse 'base^{tree}'; cat /dev/null "${patches[@]}"; } | digest)
	git -C "$tree" rev-parse -q --verify "$ref" && return
	local -x GIT_INDEX_FILE=$tmp/patched.index
	git -C "$tree" read-tree base
	for patch in "${patches[@]}"; do
		git -C "$tree" apply --cached --whitespace=nowarn "$patch" ||
			die "${patch##*/} does not apply to ${KERNEL_SRC:-$tree}"
	done
	git -C "$tree" update-ref "$ref" "$(git -C "$tree" write-tree)"
	git -C "$tree" rev-parse "$ref"
}

# Bring $tree's files to base plus patches. Unchanged files keep their times.
sync_tree() {
	local id
	id=$(patched_tree)
	lock_cache
	rm -f "$tree/.git/index.lock"
	# A copied cache has new inode numbers, which would look like edits.
	git -C "$tree" update-index -q --refresh >/dev/null || true
	git -C "$tree" read-tree -u --reset "$id"
}

# The release that the patches were made against, and its 7.x.
base_version=$(clean_lines "$repo/base-version")
kernel_version=${base_version%.*}

# Print the x.y.z of the kernel's top Makefile on standard input.
makefile_version() {
	sed -nE '1,10s/^(VERSION|PATCHLEVEL|SUBLEVEL) = ([0-9]+).*/\2/p' | paste -sd.
}

rdma_core_version() {
	git -C "$cache/rdma-core" show base:CMakeLists.txt | sed -n 's/^set(PACKAGE_VERSION "\(.*\)")/\1/p'
}

# require_kernel_tree DIR
require_kernel_tree() {
	local found
	[[ -d $1 ]] || die "$1 is not a directory"
	[[ -f $1/Makefile && -f $1/Kbuild && -f $1/MAINTAINERS ]] ||
		die "$1 is not the top of a Linux source tree"
	found=$(makefile_version <"$1/Makefile")
	[[ $found == "$kernel_version".* ]] ||
		die "$1 is Linux ${found:-of an unknown version}; the series is for $kernel_version.y"
}

# warn_of_stale_patches TREE_ID: builds use patches/, but people edit the sources.
warn_of_stale_patches() {
	local path
	local -a paths sources=()
	mapfile -t paths < <(source_paths)
	((${#paths[@]})) || return 0
	for path in "${paths[@]}"; do
		source_of "$path"
	done >"$tmp/sources"
	mapfile -t sources <"$tmp/sources"
	cmp -s <(git -C "$tree" hash-object --no-filters "${sources[@]/#/"$repo"/}") \
		<(git -C "$tree" rev-parse "${paths[@]/#/$1:}" 2>&1) ||
		say "warning: the sources differ from patches/, which is what gets built; see scripts/refresh"
}
