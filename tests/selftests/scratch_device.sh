# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Software RDMA devices that a test may do anything to. Each has a dummy
# interface of its own, so no traffic leaves the machine.

RDMA_DRIVERS=${RDMA_DRIVERS:-rxe siw loopback}

# shellcheck disable=SC2034
SCRATCH_ADDR=192.0.2.77

# scratch_add DRIVER: make a device with the address SCRATCH_ADDR.
scratch_add()
{
	ip link add scratch0 mtu 9000 type dummy &&
		ip address add "$SCRATCH_ADDR/24" dev scratch0 &&
		ip link set scratch0 up &&
		rdma link add scratch type "$1" netdev scratch0
}

scratch_del()
{
	[[ ! -e /sys/class/infiniband/scratch ]] || rdma link delete scratch
	wait_until test ! -e /sys/class/infiniband/scratch
	[[ ! -e /sys/class/net/scratch0 ]] || ip link delete scratch0
}

# wait_until COMMAND...: the limit only keeps a failure from hanging.
wait_until()
{
	local limit=$((SECONDS + 90))

	until "$@"; do
		if ((SECONDS > limit)); then
			echo "gave up waiting for: $*" >&2
			return 1
		fi
		sleep 0.05
	done
}

# skip_unless REASON COMMAND...
skip_unless()
{
	"${@:2}" >/dev/null 2>&1 && return
	ktap_skip_all "$1"
	exit "$KSFT_SKIP"
}

# kunit_suite_passed NAME: every case ran, and none failed.
kunit_suite_passed()
{
	local results

	results=$(<"/sys/kernel/debug/kunit/$1/results") || return
	echo "# ${results//$'\n'/$'\n'# }"
	[[ $results == *"ok 1 $1"* && $results != *"not ok"* && $results != *SKIP* ]]
}
