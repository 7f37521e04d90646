#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# With no other strategy configured, the NFS client calls FRWR directly.
. tests/lib/builds.sh

objects=(net/sunrpc/xprtrdma/{backchannel,frwr_ops,rpc_rdma,transport,verbs}.o)

# disassemble COUNT: with that many patches, to $tmp/code.COUNT.
disassemble() {
	check_out "$1"
	{
		everything
		printf 'CONFIG_SUNRPC_XPRT_RDMA_%s=n\n' FMR PHYSICAL
		# Tracepoints and paravirt calls are indirect too.
		printf 'CONFIG_%s=n\n' FTRACE HYPERVISOR_GUEST
	} | configure
	bmake "${objects[@]}"
	(cd "$build" && objdump -dr --no-show-raw-insn "${objects[@]}") >"$tmp/code.$1"
}

# The FRWR functions that other files call by name.
direct_calls() {
	awk '/file format/ { own = /frwr_ops/ } !own && /R_X86_64_PLT32\tfrwr_/ { print $3 }' "$tmp/code.$1" | sort -u
}

# One line, with its function's name, for each call through a pointer.
indirect_calls() {
	awk '/^[0-9a-f]+ <.*>:$/ { name = $2 } /\t(call|jmp) +\*/ || /__x86_indirect_thunk/ { print name }' \
		"$tmp/code.$1" | sort
}

same_direct_calls() {
	(($(direct_calls 0 | wc -l) >= 10))
	diff <(direct_calls 0) <(direct_calls ${#patches[@]})
}

# Connecting and disconnecting each test for an optional hook that FRWR lacks.
no_new_indirect_calls() {
	comm -13 <(indirect_calls 0) <(indirect_calls ${#patches[@]}) |
		diff - <(printf '<rpcrdma_xprt_%s>:\n' connect disconnect)
}

lock_builds
use_build frwr
check "upstream compiles" disassemble 0
check "the series compiles" disassemble ${#patches[@]}
check "each FRWR function that upstream calls directly is still called so" same_direct_calls
check "no RPC makes a new indirect call" no_new_indirect_calls
finish
