# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2016 # the variables are for the caller, and the dollars for make
# The test machine's kernels, and what sets each apart from the plain one.

# select_flavour NAME: set $flavour, and its extra $fragments of configuration,
# $make_arguments and $boot_arguments.
select_flavour() {
	flavour=$1 fragments=() make_arguments=() boot_arguments=()
	case $flavour in
	plain) ;;
	debug)
		fragments=("$repo"/kconfig-fragments/debug*.config)
		# SLUB's per-CPU sheaves keep stale pointers to allocated objects, which
		# hide leaks from kmemleak. A cache with a debug flag has no sheaves.
		boot_arguments=(slab_debug=P)
		;;
	coverage)
		select_flavour debug
		flavour=coverage boot_arguments=(kmemleak=off)
		fragments+=("$repo/tests/coverage.config")
		make_arguments=(
			'GCOV_PROFILE=$(if $(filter drivers/infiniband/% net/sunrpc/xprtrdma%,$(obj)),y,n)'
			# Kbuild gives objtool this flag for every file, which would rebuild them all.
			'unwanted_flag=$(if $(filter n,$(GCOV_PROFILE)),--no-unreachable)'
			'cmd_objtool=$(if $(objtool-enabled), ; $(objtool) $(filter-out $(unwanted_flag),$(objtool-args)) $@)'
		)
		;;
	kcsan)
		fragments=("$repo/tests/kcsan.config")
		make_arguments=('KCSAN_SANITIZE=$(if $(filter drivers/infiniband/%,$(obj)),y,n)')
		# With so little instrumented, watch more often. Go on after a report.
		boot_arguments=(kcsan.early_enable=1 kcsan.skip_watch=61 panic_on_warn=0)
		;;
	*) die "there is no '$flavour' kernel; scripts/lib/flavours.sh lists them" ;;
	esac
}
