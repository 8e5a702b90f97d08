/* An Arduino Nano with its converters and node, around simavr's ATmega328P. */
#ifndef HARNESS_H
#define HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sim_avr.h"

#define CLOCK_HZ 16000000
#define SLICE_CYCLES (CLOCK_HZ / 1000)

extern avr_t *avr;

/* Print "NAME SECONDS VALUE" for whoever started the harness. Time is emulated time. */
void report(const char *name, double value);

/* Replace simavr's model of an I/O register. A null handler leaves plain memory. */
static inline void take_register(avr_io_addr_t address, avr_io_read_t read, avr_io_write_t write)
{
    avr->io[AVR_DATA_TO_IO(address)].r.c = read;
    avr->io[AVR_DATA_TO_IO(address)].w.c = write;
}

/* chip.c: the processor, and what can be seen of the firmware in it. */

enum place { INTERRUPTS_OFF, IN_TICK, IN_MAIN };
enum reset_flag { BY_POWER = 1, BY_PIN = 2, BY_WATCHDOG = 8 }; /* in MCUSR */

void chip_load(const char *path);
void chip_restart(enum reset_flag cause, double bootloader_s);
/* The host has sent bytes. If the bootloader is listening, they cost the firmware. */
void chip_hear_host(void);
/* Run for this long, or until chip_end_slice() or a reset. */
void chip_run_slice(avr_cycle_count_t cycles);
void chip_end_slice(void);
/* Run on to that place, and loop there until a reset. */
void chip_hang(enum place where);
bool chip_hung(void);
bool chip_ticking(void);
/* The firmware has noted that it must stop. */
bool chip_halted(void);
/* Bytes between the variables and the deepest point that the stack has reached. */
int chip_free_ram(void);

/* analog.c: the SPI bus, both converters and the node. */

struct analog_options {
    const char *tables; /* a file of the doubles that Rig.tables() in rig.py gives */
    double time_constant_s;
    double noise_codes, offset_codes; /* at the ADC */
    bool adc_missing;
};

void analog_attach(struct analog_options options);
void analog_reset(void);
void analog_lose_node(void);

/* uart.c: the chip's UART, with the real buffers and timing. */

void uart_attach(void);
void uart_reset(void);
/* Bytes are waiting on the host's side. */
void uart_wake(void);
bool uart_busy(void);
/* Send nothing for this long. */
void uart_jam(avr_cycle_count_t cycles);

/* bridge.c: the USB serial chip. */

/* `latency_s` is an FTDI's timer. `error_rate` is the share of bytes that the others spoil. */
void bridge_attach(const char *name, double latency_s, double error_rate);
/* The byte as it comes out, or -1 if it is lost. */
int bridge_pass(uint8_t byte, bool to_host);
/* How many of the latest bytes for the host its driver has not handed over yet. */
size_t bridge_held(void);

/* cable.c: the pseudo-terminal, what is known of the run from its frames, and their faults. */

enum damage { INTACT, CORRUPT, DROP };

const char *cable_plug(void);
void cable_unplug(void);
bool cable_host_present(void);
/* A program has opened the port since the last call. */
bool cable_opened(void);
/* Show the host a sign of life while emulated time stands still. */
void cable_pulse(void);
/* Move bytes both ways, waiting up to `wait_ms` for the host. True if any came from it. */
bool cable_exchange(int wait_ms);
size_t cable_backlog(void); /* bytes that wait for the wire to the board */
/* The next byte from the host, or -1. */
int cable_take(void);
void cable_give(uint8_t byte);
/* Spoil the next frame of inputs, or of states. */
void cable_damage_inputs(enum damage damage);
void cable_damage_states(enum damage damage);
/* The host has sent new registers since the last call. */
bool cable_run_is_new(void);
/* When the host's last frame came. */
avr_cycle_count_t cable_heard_at(void);
/* The run would fail if emulated time went on before the host has had its turn. */
bool cable_needs_host(uint64_t ticks);

/* main.c: the ADC has started the conversion of a tick, or the DAC's output was latched. */

void on_tick(void);
void on_latch(uint16_t code);

#endif
