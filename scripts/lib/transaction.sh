# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Replacing several files, all or none. Whatever needs space or permission
# happens beside the originals, and only renames and removals follow.

staged=.peer-mem-staged

# stage_file NEW OLD: an existing file keeps its mode and owner.
stage_file() {
	mkdir -p "${2%/*}" || return
	if [[ ! -e $1 ]]; then
		: >"$2$staged"
	elif [[ -e $2 ]]; then
		cp "$1" "$2$staged" && chmod --reference="$2" "$2$staged" || return
		chown --reference="$2" "$2$staged" 2>/dev/null || true
	else
		cp "$1" "$2$staged"
	fi
}

# prune DIR FILE: remove the directories of FILE that are empty.
prune() {
	[[ $2 != */* ]] || (cd "$1" && rmdir -p "${2%/*}") 2>/dev/null || true
}

# replace_files FROM TO FILE...: a FILE that FROM lacks is removed from TO.
replace_files() {
	local from=$1 to=$2 file ready=1
	shift 2
	trap '' HUP INT TERM
	for file; do
		stage_file "$from/$file" "$to/$file" || { ready=; break; }
	done
	for file; do
		if [[ ! $ready ]]; then
			rm -f "$to/$file$staged" 2>/dev/null
		elif [[ -e $from/$file ]]; then
			mv -f "$to/$file$staged" "$to/$file"
		else
			rm -f "$to/$file" "$to/$file$staged"
		fi
		[[ -e $to/$file ]] || prune "$to" "$file"
	done
	[[ $ready ]]
}
