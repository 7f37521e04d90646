# SPDX-License-Identifier: GPL-2.0
# Read after Kbuild's Makefile.build: print those of $(WANTED) that this
# configuration builds. Kbuild compiles any object that it is given by name.

self := $(lastword $(MAKEFILE_LIST))
entered := $(foreach dir,$(subdir-ym),$(if $(filter $(dir)/%,$(WANTED)),$(dir)))

enabled-objects:
	@for object in $(filter $(WANTED),$(real-obj-y) $(real-obj-m)); do echo $$object; done
	@$(foreach dir,$(entered),$(MAKE) $(build)=$(dir) need-modorder=1 -f $(self) $@ &&) :
