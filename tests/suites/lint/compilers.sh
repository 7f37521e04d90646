#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# W=1, sparse and kernel-doc on the kernel files that the series adds. They are
# compiled as if out of tree, so the cached build stays as it is.
# shellcheck source=scripts/lib/kbuild.sh
. scripts/lib/kbuild.sh
. tests/lib/tap.sh

sparse=$cache/sparse/sparse

# compile DIR OBJECT...: the output goes to $tmp/compile.log.
compile() {
	kmake debug -sk -O M="$1" MO="$(mktemp -dp "$tmp")" W=1 KCFLAGS=-Werror C=2 CHECK="$sparse" \
		"${@:2}" >"$tmp/compile.log" 2>&1
}

planted_error_is_found() {
	mkdir "$tmp/planted"
	echo 'obj-m += planted.o' >"$tmp/planted/Kbuild"
	printf '%s\n' '#include <linux/io.h>' 'int peek(int __iomem *p);' \
		'int peek(int __iomem *p) { return *p; }' >"$tmp/planted/planted.c"
	compile "$tmp/planted" planted.o || true
	cat "$tmp/compile.log"
	grep -q 'planted.c:3:.*dereference of noderef expression' "$tmp/compile.log"
}

directory_is_clean() {
	local status=0
	local -a objects
	mapfile -t objects < <(sed -n "s|^$1/\([^/]*\)\.c$|\1.o|p" "$tmp/new")
	if [[ -f $tree/$1/Makefile ]]; then
		compile "$tree/$1" "${objects[@]}" || status=$?
	else
		compile "$tree/${1%/*}" "${objects[@]/#/${1##*/}/}" || status=$?
	fi
	cat "$tmp/compile.log"
	((status == 0))
	[[ $(grep -ciE '\b(warning|error):' "$tmp/compile.log") == 0 ]]
}

scripts/build debug
scripts/fetch sparse
sync_tree
[[ -x $sparse ]] || step "building sparse" make -C "${sparse%/*}" -j"$(nproc)" sparse
git -C "$tree" diff-tree -r --name-only --diff-filter=A base "$(patched_tree)" |
	sed -n '/^tools\//d; /amdkfd/d; /\.[ch]$/p' >"$tmp/new"
mapfile -t files <"$tmp/new"

check "sparse finds a planted error" planted_error_is_found
while read -r dir; do
	check "W=1 and sparse: $dir" directory_is_clean "$dir"
done < <(sed -n 's|/[^/]*\.c$||p' "$tmp/new" | sort -u)
cd "$tree"
((${#files[@]} == 0)) ||
	check "kernel-doc" python3 -B tools/docs/kernel-doc -none -Wall -Werror "${files[@]}"
finish
