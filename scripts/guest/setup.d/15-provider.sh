# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The loopback provider, beside the distribution's own.

cp /opt/provider/*.so /usr/lib/x86_64-linux-gnu/libibverbs/
cp /opt/provider/*.driver /etc/libibverbs.d/
