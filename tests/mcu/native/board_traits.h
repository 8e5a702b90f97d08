/* A board without hardware, for running the core under sanitizers. The build sets BOARD_WIDE. */
#include <stdint.h>

#define BOARD_NAME "native"
#define BOARD_CAPABILITIES 0
#define BOARD_RESENDS BOARD_WIDE
#define BOARD_CLOCK_HZ 15000000u
#define BOARD_POOL_BYTES (BOARD_WIDE ? 200000u : 1500u)
#define BOARD_TICK_CYCLES 100u
#define BOARD_ROW_CYCLES 0u
#define BOARD_INPUT_CYCLES 0u
#define BOARD_LONGEST_TICK (BOARD_WIDE ? 1000000u : 0xFFFFu)
#define BOARD_LAG 2
#define BOARD_ATOMIC

static inline int32_t board_multiply(int16_t a, int16_t b)
{
    return (int32_t)a * b;
}

/* As a timer with a divider would. */
static inline uint32_t board_nearest_tick(uint32_t cycles)
{
    return cycles > 0xFFFFu ? cycles / 16 * 16 : cycles;
}
