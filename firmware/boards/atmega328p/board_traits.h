/* ATmega328P at 16 MHz: Arduino Uno and Nano. core/board.h explains each name. */
#ifndef BOARD_TRAITS_H
#define BOARD_TRAITS_H

#include <stdint.h>
#include <util/atomic.h>

#define BOARD_NAME "ATmega328P"
#define BOARD_CAPABILITIES 0
#define BOARD_WIDE 0
#define BOARD_RESENDS 0
#define BOARD_CLOCK_HZ F_CPU
#define BOARD_POOL_BYTES 1534u
#define BOARD_TICK_CYCLES 750u
#define BOARD_ROW_CYCLES 90u
#define BOARD_INPUT_CYCLES 320u
#define BOARD_LONGEST_TICK 0xFFFFu
/* A tick shifts a code into the DAC, the next latches it, and the one after reads the result. */
#define BOARD_LAG 2
#define BOARD_ATOMIC ATOMIC_BLOCK(ATOMIC_RESTORESTATE)

static inline uint32_t board_nearest_tick(uint32_t cycles)
{
    return cycles;
}

/* Half the cycles of the compiler's library call. MULSU leaves its product's sign in the carry. */
static inline int32_t board_multiply(int16_t a, int16_t b)
{
    int32_t product;
    uint8_t zero;
    __asm__("clr %1         \n"
            "muls %B2, %B3  \n movw %C0, r0\n"
            "mul %A2, %A3   \n movw %A0, r0\n"
            "mulsu %B2, %A3 \n sbc %D0, %1\n add %B0, r0\n adc %C0, r1\n adc %D0, %1\n"
            "mulsu %B3, %A2 \n sbc %D0, %1\n add %B0, r0\n adc %C0, r1\n adc %D0, %1\n"
            "clr __zero_reg__"
            : "=&r"(product), "=&r"(zero)
            : "a"(a), "a"(b));
    return product;
}

#endif
