/* simavr's processor, with the real chip's start-up and interrupt timing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "sim_elf.h"

enum { MCUSR = 0x54, TIMSK1 = 0x6F, TCCR1B = 0x81, RAM_START = 0x100, VECTORS_END = 26 * 4 };

#define RAM_PAINT 0xA5
#define JUMP_TO_SELF 0xCFFF
#define START_UP_S 0.066 /* 65 ms and 16K cycles, set by an Arduino's low fuse of 0xFF */

avr_t *avr;

static uint16_t static_end, halted_address;
static bool was_reset, slice_over, hung, erased;
static avr_cycle_count_t listens_at, boots_at;

static void on_reset(avr_io_t *unused)
{
    was_reset = true;
    hung = false;
    avr->data[TCCR1B] = 0;
    avr->run_cycle_limit = SLICE_CYCLES;
    analog_reset();
    uart_reset();
}

static void no_sleep(avr_t *chip, avr_cycle_count_t cycles) {}

static uint16_t find_halted(const elf_firmware_t *firmware)
{
    for (uint32_t i = 0; i < firmware->symbolcount; i++)
        if (!strncmp(firmware->symbol[i]->symbol, "halted", 6)) /* the linker may add to it */
            return (uint16_t)firmware->symbol[i]->addr;
    fprintf(stderr, "harness: the firmware has no variable named halted\n");
    exit(2);
}

void chip_load(const char *path)
{
    static elf_firmware_t firmware;
    static avr_io_t reset_hook = {.kind = "harness", .reset = on_reset};
    avr_global_logger_set(NULL);
    avr = avr_make_mcu_by_name("atmega328p");
    if (elf_read_firmware(path, &firmware))
        exit(2);
    firmware.frequency = CLOCK_HZ;
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr->sleep = no_sleep;
    avr_register_io(avr, &reset_hook);
    halted_address = find_halted(&firmware);
    static_end = RAM_START + firmware.datasize + firmware.bsssize;
    memset(avr->data + static_end, RAM_PAINT, avr->ramend + 1 - static_end);
}

/* simavr starts at once. The chip first waits for its crystal, whatever caused the reset, and
 * Optiboot then turns the watchdog off. */
void chip_restart(enum reset_flag cause, double bootloader_s)
{
    report("reset", 0);
    avr_reset(avr);
    avr->data[MCUSR] = cause;
    was_reset = false;
    listens_at = avr->cycle + (avr_cycle_count_t)(START_UP_S * CLOCK_HZ);
    boots_at = listens_at + (avr_cycle_count_t)(bootloader_s * CLOCK_HZ);
}

/* Optiboot reads our bytes at another speed, and now and then takes one for the command that
 * erases the first page. Here that happens every time. */
void chip_hear_host(void)
{
    if (erased || avr->cycle < listens_at || avr->cycle >= boots_at)
        return;
    erased = true;
    report("erased", 0);
    fprintf(stderr, "harness: the host spoke to the bootloader, which erased the firmware\n");
}

static void step(void)
{
    bool asleep = avr->state == cpu_Sleeping;
    avr->run(avr);
    if (was_reset) {
        chip_restart(BY_WATCHDOG, 0);
        chip_end_slice();
        return;
    }
    /* After SEI or RETI, simavr runs two instructions before an interrupt. The chip runs one. */
    while (avr->interrupt_state > 0 && avr->sreg[S_I])
        avr_service_interrupts(avr);
    /* simavr enters an interrupt in no time. The chip takes 4 cycles, and 4 more to wake. */
    if (avr->pc && avr->pc < VECTORS_END)
        avr->cycle += asleep ? 8 : 4;
    if (avr->state > cpu_Sleeping) {
        fprintf(stderr, "harness: the firmware crashed at 0x%x\n", avr->pc);
        exit(1);
    }
}

void chip_end_slice(void)
{
    slice_over = true;
}

static avr_cycle_count_t slice_elapsed(avr_t *chip, avr_cycle_count_t when, void *unused)
{
    chip_end_slice();
    return 0;
}

void chip_run_slice(avr_cycle_count_t cycles)
{
    if (avr->cycle < boots_at || erased) {
        avr->cycle += cycles;
        while (cable_take() >= 0) {}
        return;
    }
    uart_wake();
    avr_cycle_timer_register(avr, cycles, slice_elapsed, NULL);
    for (slice_over = false; !slice_over;)
        step();
}

void chip_hang(enum place where)
{
    if (where == INTERRUPTS_OFF) {
        avr->sreg[S_I] = 0;
        avr->interrupt_state = 0;
    } else { /* a tick masks its own interrupt before it lets the others in */
        while (chip_ticking() &&
               !(avr->sreg[S_I] && (avr->data[TIMSK1] ? IN_MAIN : IN_TICK) == where))
            step();
    }
    avr->state = cpu_Running;
    avr->pc = avr->flashend - 1;
    memcpy(avr->flash + avr->pc, &(uint16_t){JUMP_TO_SELF}, 2);
    hung = true;
}

bool chip_hung(void)
{
    return hung;
}

bool chip_ticking(void)
{
    return avr->data[TCCR1B];
}

bool chip_halted(void)
{
    return avr->data[halted_address];
}

int chip_free_ram(void)
{
    int count = 0;
    while (avr->data[static_end + count] == RAM_PAINT)
        count++;
    return count;
}
