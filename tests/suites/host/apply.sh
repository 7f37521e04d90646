#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# scripts/apply, git am and quilt, on trees of only the files that matter.
# shellcheck source=scripts/lib/series.sh
. scripts/lib/series.sh
. tests/lib/tap.sh

select_series linux
scripts/fetch linux
apply=$repo/scripts/apply
dir="$tmp/my \$(linux) 'tree'"

# export_tree TREE_ID DIR
export_tree() {
	local -a files
	mapfile -t files < <(touched_files)
	mapfile -t files < <(git -C "$tree" ls-tree --name-only "$1" Makefile Kbuild MAINTAINERS "${files[@]}")
	mkdir "$2"
	git -C "$tree" archive "$1" "${files[@]}" | tar -xC "$2"
}

export_tree base "$tmp/upstream"
export_tree "$(patched_tree)" "$tmp/patched"
# An upstream file that the series edits late, when most patches have gone in.
victim=$(sed -n 's|^--- a/||p' "${patches[@]}" | tail -n 1)

fresh() {
	rm -rf "$dir"
	cp -a "$tmp/upstream" "$dir"
	[[ $1 == git ]] || return 0
	git -C "$dir" init -q
	git -C "$dir" add -Af
	git -C "$dir" commit -qm upstream
}

same_as() { diff -r -x .git -x .pc "$tmp/$1" "$dir"; }
listing() { (cd "$dir" && find . -name .git -prune -o ! -type d -printf '%p %m %i %T@\n' -o -print | sort); }

# changes_nothing STATUS REGEX ARGUMENT...
changes_nothing() {
	listing >"$tmp/before"
	fails_with "$1" "$2" "$apply" "${@:3}"
	listing | diff "$tmp/before" -
}

round_trip() {
	fresh "$1"
	chmod 600 "$dir/$victim"
	changes_nothing 0 'not applied' --undo "$dir"
	prints 'merge_config.sh.*--undo' "$apply" "$dir"
	same_as patched
	changes_nothing 0 'already applied' "$dir"
	prints Removed "$apply" "$dir/" --undo
	same_as upstream
	[[ $(stat -c %a "$dir/$victim") == 600 ]]
}

conflict() {
	fresh "$1"
	echo rewritten >"$dir/$victim"
	changes_nothing 1 "conflict: .*\.patch.*$victim" --allow-edits "$dir"
}

local_edit() {
	fresh "$1"
	sed -i '1i local edit' "$dir/kernel/resource.c"
	changes_nothing 1 'local edits.*kernel/resource.c' "$dir"
	"$apply" --allow-edits "$dir"
	changes_nothing 1 'local edits.*kernel/resource.c' --undo "$dir"
	"$apply" --undo --allow-edits "$dir"
	grep -qx 'local edit' "$dir/kernel/resource.c"
}

unrelated_edit() {
	fresh git
	echo '# mine' >>"$dir/Kbuild"
	"$apply" "$dir"
	grep -qx '# mine' "$dir/Kbuild"
}

wrong_folder() {
	fresh plain
	changes_nothing 1 'not the top of a Linux source tree' "$dir/kernel"
	changes_nothing 1 'not a directory' "$dir/absent"
	changes_nothing 2 usage
}

wrong_version() {
	fresh plain
	sed -i 's/^PATCHLEVEL = .*/PATCHLEVEL = 30/' "$dir/Makefile"
	changes_nothing 1 'is Linux 7\.30\.' "$dir"
}

half_applied() {
	fresh git
	git -C "$dir" am -q "${patches[0]}"
	changes_nothing 1 'holds a part' "$dir"
	changes_nothing 1 conflict --undo "$dir"
}

write_error() {
	fresh plain
	mkdir -p "$dir/mm/mm_init.c.peer-mem-staged/mm_init.c"
	changes_nothing 1 'cannot write' "$dir"
}

inside_another_repository() {
	dir=$tmp/outer/linux
	git init -q "$tmp/outer"
	fresh plain
	(cd "$dir" && "$apply" .)
	same_as patched
}

untidy_series() {
	mkdir "$tmp/copy"
	cp -a "$repo"/{scripts,patches,kconfig-fragments,base-version} "$tmp/copy"
	{
		printf '\xef\xbb\xbf# comment\r\n\r\n'
		printf '  %s  # why\r\n' "${patches[@]##*/}" | head -c -2
	} >"$tmp/copy/series"
	fresh plain
	"$tmp/copy/scripts/apply" "$dir"
	same_as patched
	printf '\nabsent.patch\n' >>"$tmp/copy/series"
	fails_with 1 "lists 'absent.patch'" "$tmp/copy/scripts/apply" "$dir"
}

with_git_am() {
	fresh git
	git -C "$dir" am -q "${patches[@]}"
	same_as patched
	changes_nothing 0 'already applied' "$dir"
	"$apply" --undo "$dir"
	same_as upstream
}

with_quilt() {
	fresh plain
	cd "$dir"
	QUILT_PATCHES=$patch_dir QUILT_SERIES=$series quilt --quiltrc - push -aq --fuzz=0
	same_as patched
}

for kind in plain git; do
	check "$kind tree: apply, apply again, undo" round_trip $kind
	check "$kind tree: a conflict changes nothing" conflict $kind
done
check "git tree: local edits are named and kept" local_edit git
# A plain tree of a later stable release has nothing to be compared with.
[[ $(makefile_version <"$tmp/upstream/Makefile") != "$base_version" ]] ||
	check "plain tree: local edits are named and kept" local_edit plain
check "edits to other files do not matter" unrelated_edit
check "a wrong folder is refused" wrong_folder
check "another kernel version is refused" wrong_version
check "a half-applied series is refused" half_applied
check "a write error changes nothing" write_error
check "a plain tree inside another repository" inside_another_repository
check "a series file with a BOM, CRLF, comments and blanks" untidy_series
check "git am applies the series" with_git_am
check "quilt applies the series without fuzz" with_quilt
finish
