#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# perftest, rdma-core's examples, libfabric and UCX on the loopback device.
# shellcheck source=tests/lib/loopback.sh
. /mnt/repo/tests/lib/loopback.sh

port=18600

# run NAME DEVICE FUNCTION ARG...: check, on a fresh port, that DEVICE is used.
run() {
	port=$((port + 1))
	check "$1" moves "$2" 1 "${@:3}"
}

perftest() { pair "$port" "$@" -F -n 200 -p "$port" -d "$LOOP_DEV" --client "$LOOP_ADDR"; }
pingpong() { pair "$port" "$2" -d "$1" -g 0 -n 50 -c -p "$port" "${@:3}" --client 127.0.0.1; }
ping() { pair "$port" rping -C 10 -V -p "$port" -a "$2" --server -s -a "$1" --client -c; }
matose() { pair "$port" ucmatose -c 4 -p "$port" --server -b "$1" --client -s "$1"; }

fabric() {
	pair "$port" fi_pingpong -p verbs -d "$LOOP_DEV" -e msg -c -I 20 -S 65536 \
		--server -B "$port" --client -P "$port" "$LOOP_ADDR"
}

# Without a terminal, ucx_perftest expects to have been started by MPI.
ucx() {
	UCX_TLS=rc_verbs,ud_verbs UCX_NET_DEVICES=$LOOP_DEV:1 pair "$port" ucx_perftest -p "$port" \
		--client 127.0.0.1 -t "$1" -s 65536 -n 50 -w 5 </dev/ptmx
}

for program in ib_{send,write,read,atomic}_{bw,lat}; do
	run "$program" "$LOOP_DEV" perftest "$program"
	run "$program -R" "$LOOP_DEV" timeout "$limit" perftest-pair "$LOOP_ADDR" "$program" -n 200
done
for options in '-c UC' '-c UD' '-e' '--use-srq' '-b -q 4 -l 8 -s 64'; do
	# shellcheck disable=SC2086 # a list of options
	run "ib_send_bw $options" "$LOOP_DEV" perftest ib_send_bw $options
done

for program in ibv_{rc,uc,ud,srq}_pingpong; do
	run "$program" "$LOOP_DEV" pingpong "$LOOP_DEV" "$program"
	run "$program -e" "$LOOP_DEV" pingpong "$LOOP_DEV" "$program" -e
done
run "ibv_rc_pingpong -N" "$LOOP_DEV" pingpong "$LOOP_DEV" ibv_rc_pingpong -N
run rping "$LOOP_DEV" ping "$LOOP_ADDR" "$LOOP_ADDR"
run ucmatose "$LOOP_DEV" matose "$LOOP_ADDR"
run fi_pingpong "$LOOP_DEV" fabric
for test in tag_bw ucp_put_bw ucp_get; do
	run "ucx_perftest -t $test" "$LOOP_DEV" ucx $test
done

check "the limit on PDs" pd-limit "$LOOP_DEV"

refuses_netdev() { ! rdma link add refused type loopback netdev "$1"; }

ip link add tagged link "$(</sys/class/infiniband/"$LOOP_DEV"/ports/1/gid_attrs/ndevs/0)" up type vlan id 5
ip address add 10.11.8.1/24 dev tagged
check "a VLAN is refused as the netdev" refuses_netdev tagged
run "rping to a VLAN's address" "$LOOP_DEV" ping 10.11.8.1 10.11.8.1
ip link delete tagged

check "a device on lo, after rxe and siw" rdma link add on_lo type loopback netdev lo
run "ibv_rc_pingpong on lo" on_lo pingpong on_lo ibv_rc_pingpong
for address in 127.0.0.1 ::1; do
	run "rping to $address" on_lo ping $address $address
	run "ucmatose to $address" on_lo matose $address
done
run "rping to 127.0.0.1, with a wildcard listener" on_lo ping 0.0.0.0 127.0.0.1
run "rping to ::1, with a wildcard listener" on_lo ping :: ::1
ip address add 10.11.9.1/32 dev lo
run "rping to an address that lo gained later" on_lo ping 10.11.9.1 10.11.9.1
ip address del 10.11.9.1/32 dev lo
port=$((port + 1))
check "rping to rxe still works" ping 0.0.0.0 "$RXE_ADDR"
# Connections only: on a busy host, rping's transfers over siw have stalled.
port=$((port + 1))
check "connecting to siw still works" \
	pair "$port" ucmatose -c 4 -C 0 -p "$port" --client -s "$SIW_ADDR"
check "deleting the device on lo" rdma link delete on_lo
finish
