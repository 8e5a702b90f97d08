/* The controller on stdin and stdout.
 *
 * With no arguments the DAC is wired to the ADC, and each received byte is followed by one tick. At
 * the end it runs until it parks, and fails if it never does.
 *
 * With `board TIME_CONSTANT_CYCLES SERIAL [LATE_TICK]` a low-pass lies between them, and it serves
 * a live host: as fast as it can, but standing still whenever the host is due. */
#define _POSIX_C_SOURCE 200809L
#include "board.h"

#include <assert.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Included, so that their variables show when the host is due. */
#include "controller.c"
#include "loop.c"

static uint8_t *ring_start, *ring_limit, *ring_at, serial_number;
static bool ticking;
static uint16_t loaded = SAFE_CODE, latched = SAFE_CODE;
static double time_constant, decay, node;
static long ticks, late_tick = -1;

void board_start(length_t tick_cycles)
{
    assert(tick_cycles >= BOARD_TICK_CYCLES && !ticking);
    decay = time_constant ? exp(-(double)tick_cycles / time_constant) : 0;
    ticking = true;
}

/* The node is left far from where it was, and from rest. */
void board_park(void)
{
    ticking = false;
    loaded = latched = SAFE_CODE;
    node = loop_reason() == REASON_WAITING ? 2000 : 0;
}

bool board_read(int16_t *reading)
{
    *reading = (int16_t)(lrint(node) * 16);
    return true;
}

void board_serial_number(uint8_t *bytes)
{
    bytes[SERIAL_BYTES - 1] = serial_number;
}

void board_receive(uint8_t *ring, uint8_t *ring_end)
{
    ring_at = ring_start = ring;
    ring_limit = ring_end;
}

static void received(long count)
{
    ring_at += count;
    if (ring_at == ring_limit)
        ring_at = ring_start;
}

static bool host_spoke(int wait_ms)
{
    return poll(&(struct pollfd){0, POLLIN, 0}, 1, wait_ms) > 0;
}

const uint8_t *board_received_to(const uint8_t *unparsed)
{
    if (time_constant && ring_at == unparsed && host_spoke(0)) {
        long count = read(0, ring_at, ring_limit - ring_at < 64 ? ring_limit - ring_at : 64);
        if (count <= 0)
            exit(0);
        received(count);
    }
    return ring_at;
}

void board_send(const uint8_t *bytes, uint8_t count)
{
    fwrite(bytes, 1, count, stdout);
}

/* A host that is blocked in a write reads nothing, so a board that waited to send would hang. */
bool board_sending(void)
{
    return time_constant && state == RUNNING && host_spoke(0);
}

static void tick(void)
{
    int16_t reading;
    node = latched - 2048 + (node - (latched - 2048)) * decay;
    board_read(&reading);
    latched = loaded;
    if (++ticks == late_tick)
        loop_abort(REASON_LATE_DAC);
    loaded = loop_code(loop_input_term());
    loop_store(reading);
    assert(loaded < 4096);
}

static void step(void)
{
    if (ticking)
        tick();
    while (controller_poll()) {}
}

static int play_input(void)
{
    for (int byte; (byte = getchar()) != EOF; step()) {
        *ring_at = (uint8_t)byte;
        received(1);
    }
    for (long i = 0; ticking && i < 10000000; i++)
        step();
    return ticking || latched != SAFE_CODE;
}

static bool host_is_due(void)
{
    bool dry = !loop.nodes_left && loop.pushed == loop.popped && !loop.inputs_ended;
    return !halted && ((dry && !loop.lead_steps) || unheard > most_unheard / 2);
}

static void serve_host(void)
{
    for (;;) {
        for (int i = 0; i < 32 && ticking && !host_is_due(); i++)
            tick();
        while (controller_poll()) {}
        if (ticking && !host_is_due())
            continue;
        fflush(stdout);
        if (!host_spoke(16) && !ticking)
            controller_pulse();
    }
}

int main(int count, char **arguments)
{
    controller_boot(RESET_POWER);
    step();
    if (count < 3)
        return play_input();
    time_constant = atof(arguments[1]);
    serial_number = (uint8_t)atoi(arguments[2]);
    late_tick = count > 3 ? atol(arguments[3]) : -1;
    serve_host();
}
