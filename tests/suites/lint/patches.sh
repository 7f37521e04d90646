#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The patches match the sources, carry the right trailers and please checkpatch.
# shellcheck source=scripts/lib/kbuild.sh
. scripts/lib/kbuild.sh
. tests/lib/tap.sh

# The submitter signs, one patch covers MAINTAINERS for many, and the cached
# tree has no history in which to look commits up.
ignored=MISSING_SIGN_OFF,FILE_PATH_CHANGES,UNKNOWN_COMMIT_ID

trailers() {
	grep -q '^Assisted-by: ' "$1"
	[[ $(grep -c '^Signed-off-by: ' "$1") == 0 ]]
}

# checkpatch is slow, so remember which texts it has found clean.
verdict_file() {
	echo "$cache/checkpatch/$(cat "$1" "$tree/scripts/checkpatch.pl" - <<<"$ignored" | digest)"
}

verdict() {
	[[ -e $(verdict_file "$1") ]] || { cat "$tmp/${1##*/}.log"; false; }
	trailers "$1"
}

check "patches match the sources" scripts/refresh --check
sync_tree
cd "$tree"
mkdir -p "$cache/checkpatch"
# shellcheck disable=SC2016
for patch in "${patches[@]}"; do
	[[ -e $(verdict_file "$patch") ]] || printf '%s\0' "$patch" "$(verdict_file "$patch")"
done | PATH=/usr/bin:$PATH xargs -0 -r -n 2 -P "$(nproc)" sh -c '
	! scripts/checkpatch.pl --strict --show-types --ignore "$1" "$2" >"$0/${2##*/}.log" 2>&1 ||
		touch "$3"' "$tmp" $ignored
for patch in "${patches[@]}"; do
	check "checkpatch --strict and trailers: ${patch##*/}" verdict "$patch"
done
finish
