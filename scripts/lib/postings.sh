# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # shares its variables with series.sh and the caller
# The comments "# posting: NAME [rfc] [needs NAME...]" of a series file. Each
# takes the patches up to the next.

max_posting=15
postings=()
declare -A project_of first size rfc needs

start_posting() {
	local name other
	[[ $1 =~ ^([a-z0-9-]+)( rfc)?( needs(( [a-z0-9-]+)+))?$ ]] ||
		die "$series: 'posting: $1' is not 'posting: NAME [rfc] [needs NAME...]'"
	name=${BASH_REMATCH[1]}
	[[ ! ${project_of[$name]-} ]] || die "$series: two postings are called '$name'"
	rfc[$name]=${BASH_REMATCH[2]} needs[$name]=${BASH_REMATCH[4]}
	for other in ${needs[$name]}; do
		[[ ${project_of[$other]-} ]] || die "$series: '$name' needs '$other', which is no earlier posting"
	done
	postings+=("$name")
	project_of[$name]=$project first[$name]=$2 size[$name]=0
}

# Add those of the selected series to $postings.
read_postings() {
	local line name='' count=0
	while read -r line; do
		if [[ $line == 'posting: '* ]]; then
			start_posting "${line#* }" $count
			name=${postings[-1]}
		else
			[[ $name ]] || die "$series: $line belongs to no posting"
			count=$((count + 1)) size[$name]=$((size[$name] + 1))
		fi
	done < <(unix_lines "$series" | sed -E 's/^\s*#\s*posting:/posting: /; s/\s+/ /g' | clean_lines)
	for name in "${postings[@]}"; do
		((size[$name] >= 1 && size[$name] <= max_posting)) ||
			die "the posting '$name' has ${size[$name]} patches; it may have 1 to $max_posting"
	done
}

# patches_of NAME: for a posting of the selected series.
patches_of() { printf '%s\n' "${patches[@]:${first[$1]}:${size[$1]}}"; }

# prerequisites NAME: what it needs, directly or not, in the order of the series.
prerequisites() {
	local i all=${needs[$1]}
	for ((i = ${#postings[@]} - 1; i >= 0; i--)); do
		[[ "$all " == *" ${postings[i]} "* ]] || continue
		all+=${needs[${postings[i]}]}
		echo "${postings[i]}"
	done | tac
}
