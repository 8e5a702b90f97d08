/* FTDI's buffering follows its note AN232B-04. The CH340's losses and the 16U2's corruption are
 * known from users' reports, and their rates are not. */
#include <stdlib.h>
#include <string.h>

#include "harness.h"

#define PACKET_BYTES 62
#define TRANSFER_BYTES (64 * PACKET_BYTES)
#define TWO_WAY_CYCLES (CLOCK_HZ / 1000) /* one USB frame */

static avr_cycle_count_t latency, packet_at, busy_until[2];
static double loss_rate, corruption_rate;
static size_t held;

void bridge_attach(const char *name, double latency_s, double error_rate)
{
    latency = strcmp(name, "ftdi") ? 0 : latency_s * CLOCK_HZ;
    loss_rate = strcmp(name, "ch340") ? 0 : error_rate;
    corruption_rate = strcmp(name, "16u2") ? 0 : error_rate;
}

/* When the timer runs out the chip sends a short packet, which ends the driver's transfer. */
size_t bridge_held(void)
{
    if (latency && avr->cycle - packet_at >= latency) {
        packet_at = avr->cycle - (avr->cycle - packet_at) % latency;
        held = 0;
    }
    return held;
}

int bridge_pass(uint8_t byte, bool to_host)
{
    busy_until[to_host] = avr->cycle + TWO_WAY_CYCLES;
    if (loss_rate && avr->cycle < busy_until[!to_host] && drand48() < loss_rate)
        return -1;
    if (corruption_rate && drand48() < corruption_rate)
        byte ^= 1 << lrand48() % 8;
    if (latency && to_host) {
        held = (bridge_held() + 1) % TRANSFER_BYTES;
        if (held % PACKET_BYTES == 0)
            packet_at = avr->cycle; /* a full packet restarts the timer */
    }
    return byte;
}
