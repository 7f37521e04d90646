#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What "make demo" runs.
exec scripts/guest/demo
