# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the suites that run other projects' programs on the loopback device share.
# shellcheck source=tests/lib/tap.sh
. /mnt/repo/tests/lib/tap.sh

limit=60

wait_until() {
	local deadline=$((SECONDS + limit))
	until "$@"; do
		((SECONDS < deadline)) || return 1
		sleep 0.05
	done
}

# ready PID PORT: the server listens, or never will.
ready() {
	[[ -d /proc/$1 ]] || return 0
	[[ $(ss -Hltn "sport = $2") ]] || rdma resource show cm_id | grep "LISTEN.*:$2 " >/dev/null
}

# pair PORT COMMAND... [--server ARG...] [--client ARG...]
# Run a server, and its client once it listens on PORT. Both must succeed.
pair() {
	local port=$1 side=both arg pid
	local -a server=() client=()
	for arg in "${@:2}"; do
		case $side:$arg in
		*:--server | *:--client) side=${arg#--} ;;
		both:*) server+=("$arg") client+=("$arg") ;;
		server:*) server+=("$arg") ;;
		client:*) client+=("$arg") ;;
		esac
	done
	timeout $limit "${server[@]}" <&0 &
	pid=$!
	if ! wait_until ready $pid "$port" || ! timeout $limit "${client[@]}"; then
		kill $pid
		return 1
	fi
	wait $pid
}

counter() { cat "/sys/class/infiniband/$1/ports/1/hw_counters/$2"; }

# moves DEVICE BYTES COMMAND...: COMMAND succeeds, and DEVICE carries that much.
moves() {
	local before
	before=$(counter "$1" bytes)
	"${@:3}"
	(($(counter "$1" bytes) - before >= $2))
}
