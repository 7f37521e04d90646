#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The tarball holds what was committed. ../install/dist.sh runs the demo from it.
# shellcheck source=scripts/lib/series.sh
. scripts/lib/series.sh
. tests/lib/tap.sh

copy="$tmp/a copy"
mkdir "$copy" "$tmp/unpacked"
cp -a .gitattributes .gitignore Makefile base-version patches scripts "$copy"
cd "$copy"

same_files() {
	git init -q
	git add -A
	git commit -qm all
	mv "$(make -s dist)" "$tmp/tarball"
	tar -xf "$tmp/tarball" -C "$tmp/unpacked" --strip-components=1
	diff -r -x .git . "$tmp/unpacked"
	[[ -x $tmp/unpacked/scripts/vm ]]
}

edit_is_named() {
	echo >>Makefile
	prints 'uncommitted changes are left out' scripts/dist
}

check "outside git it refuses" fails_with 1 'not a git checkout' scripts/dist
check "the tarball has the committed files" same_files
check "an uncommitted edit gets a warning" edit_is_named
finish
