/* RP2040 at 125 MHz: the Raspberry Pi Pico. core/board.h explains each name. */
#ifndef BOARD_TRAITS_H
#define BOARD_TRAITS_H

#include <stdint.h>

#include "hardware/sync.h"

#define BOARD_NAME "RP2040"
#define BOARD_CAPABILITIES CAN_STAND_ALONE
#define BOARD_WIDE 1
#define BOARD_RESENDS 1
#define BOARD_CLOCK_HZ 125000000u
#define BOARD_POOL_BYTES (192u * 1024u)
#define BOARD_TICK_CYCLES 600u
#define BOARD_ROW_CYCLES 20u
#define BOARD_INPUT_CYCLES 200u
#define BOARD_LONGEST_TICK (1u << 19)
/* A tick shifts a code into the DAC, the next latches it, and the one after reads the result. */
#define BOARD_LAG 2
#define BOARD_ATOMIC                                                                              \
    for (uint32_t saved_ = save_and_disable_interrupts(), once_ = 1; once_;                       \
         restore_interrupts(saved_), once_ = 0)

/* The second half of the flash. mgrc_hw/pico/uf2.py puts a stored model there. */
#define BOARD_MODEL ((const uint8_t *)0x10100000)
#define BOARD_MODEL_BYTES 0x100000u

static inline int32_t board_multiply(int16_t a, int16_t b)
{
    return (int32_t)a * b;
}

/* The PWM counts to 2^16, so longer ticks divide its clock by a power of two. */
static inline uint32_t board_tick_shift(uint32_t cycles)
{
    uint32_t shift = 0;
    while (cycles > 0x10000u << shift && cycles <= BOARD_LONGEST_TICK)
        shift++;
    return shift;
}

static inline uint32_t board_nearest_tick(uint32_t cycles)
{
    uint32_t shift = board_tick_shift(cycles);
    return (cycles + (1u << shift >> 1)) >> shift << shift;
}

#endif
