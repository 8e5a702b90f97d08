# make                           build build/mgrc.hex
# make flash PORT=/dev/ttyUSB0   flash an Uno or a Nano; add UPLOAD_BAUD=57600 for an old Nano
# make pico                      build build/pico/mgrc.uf2; PICO_SDK_PATH names an SDK of your own
# make ship                      build it, and make it the image that `mgrc firmware` writes

BOARD := atmega328p
BUILD ?= build
UPLOAD_BAUD ?= 115200

SOURCES := $(wildcard core/*.c boards/$(BOARD)/*.c)
HEADERS := $(wildcard core/*.h boards/$(BOARD)/*.h)
# The tick meets its deadline only if the core is inlined into it, hence -O2 and -flto.
AVR_FLAGS := -mmcu=$(BOARD) -DF_CPU=16000000ul -std=gnu99 -O2 -flto -fshort-enums -mrelax \
	$(foreach n,2 3 4 5 6 7,-ffixed-r$(n)) \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Werror -Icore -Iboards/$(BOARD)

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mgrc_hw
FETCHED_SDK := $(CACHE)/pico-sdk-2.1.1
SDK := $(or $(PICO_SDK_PATH),$(FETCHED_SDK)/pico-sdk)
PICO := $(BUILD)/pico

.PHONY: all flash pico ship clean
.DELETE_ON_ERROR:

all: $(BUILD)/mgrc.hex

$(BUILD)/mgrc.elf: $(SOURCES) $(HEADERS) Makefile
	mkdir -p $(BUILD)
	avr-gcc $(AVR_FLAGS) $(DEFINES) $(SOURCES) -o $@
	avr-size $@

$(BUILD)/mgrc.hex: $(BUILD)/mgrc.elf
	avr-objcopy -O ihex -j .text -j .data $< $@

flash: $(BUILD)/mgrc.hex
	$(if $(PORT),,$(error Name the board's serial port, as in: make flash PORT=/dev/ttyUSB0))
	avrdude -p $(BOARD) -c arduino -P "$(PORT)" -b $(UPLOAD_BAUD) -D -U flash:w:$<:i

# CMake cannot change its SDK, so another one starts the folder afresh.
pico:
	$(if $(PICO_SDK_PATH),,bash boards/rp2040/fetch-sdk.sh "$(FETCHED_SDK)")
	[ "$$(cat $(PICO)/sdk 2>/dev/null)" = "$(SDK)" ] || { rm -rf $(PICO) && \
		cmake -S boards/rp2040 -B $(PICO) -G Ninja --log-level=WARNING -DPICO_SDK_PATH="$(SDK)" && \
		echo "$(SDK)" >$(PICO)/sdk; }
	cmake --build $(PICO)
	[ $(PICO)/mgrc.uf2 -nt $(PICO)/mgrc.bin ] || \
		python3 ../mgrc_hw/pico/uf2.py $(PICO)/mgrc.bin $(PICO)/mgrc.uf2

ship: pico
	install -m 644 $(PICO)/mgrc.bin ../mgrc_hw/pico/firmware.bin

clean:
	rm -rf $(BUILD)
