BUILD ?= build
CORE := ../../../firmware/core
FLAGS := -std=gnu11 -D_GNU_SOURCE -O2 -flto -Wall -Wextra -Wno-unused-parameter -Werror \
	-I. -I$(CORE) -isystem /usr/include/simavr

# simavr is linked statically because calls inside the shared library are slower.
$(BUILD)/harness: $(wildcard *.c *.h) $(wildcard $(CORE)/frame.* $(CORE)/protocol.h $(CORE)/board.h) Makefile
	mkdir -p $(BUILD)
	$(CC) $(FLAGS) $(filter %.c,$^) -l:libsimavr.a -lelf -lm -o $@
