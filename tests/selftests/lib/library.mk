# SPDX-License-Identifier: GPL-2.0
# Links each of TEST_GEN_PROGS with the library. Include it after lib.mk.

LIBRARY_OBJS := $(patsubst lib/%.c,$(OUTPUT)/lib_%.o,$(wildcard lib/*.c))
LIBRARY_HDRS := $(wildcard lib/*.h)

CFLAGS += -Wall -O2 -g -pthread $(KHDR_INCLUDES)
LDLIBS += -Wl,--as-needed -lrdmacm -libverbs
LOCAL_HDRS += $(LIBRARY_HDRS)
EXTRA_CLEAN += $(LIBRARY_OBJS)

$(TEST_GEN_PROGS): $(LIBRARY_OBJS)
$(TEST_GEN_PROGS) $(TEST_GEN_PROGS_EXTENDED): $(LIBRARY_HDRS)

$(LIBRARY_OBJS): $(OUTPUT)/lib_%.o: lib/%.c $(LIBRARY_HDRS)
	$(call msg,CC,,$@)
	$(Q)$(CC) $(CFLAGS) $(CPPFLAGS) -c $< -o $@
