#include "readout.h"

#include <string.h>

#include "loop.h"

#if BOARD_WIDE

#define BLOCK 16u
#define MOST_BLOCKS 32u /* in one call */
#define ZERO_WEIGHT 32768

typedef int64_t stored_sum __attribute__((aligned(4)));

static const struct readout_table *table;
static const uint16_t *weights;
static uint32_t nodes, outputs, rows, slot, node, code_sum, skip_left, window, steps;
static bool slides;
static uint64_t sums[2 * MAX_OUTPUTS]; /* of this step, for each row */
static int64_t totals[MAX_OUTPUTS];    /* of the window */
static stored_sum *ring, *oldest;      /* each step's share in a sliding window */

uint32_t readout_prepare(uint8_t *bytes, uint32_t count, uint32_t node_count)
{
    const struct readout_table *given = (const struct readout_table *)bytes;
    if (count < sizeof *given || given->outputs - 1 >= MAX_OUTPUTS)
        return 0;
    bool sliding = given->rest == READOUT_SLIDES;
    uint32_t row_count = given->outputs * (given->window > 1 ? 2 : 1);
    uint64_t weights_at = sizeof *given + given->outputs * sizeof *given->units;
    uint64_t ring_at = weights_at + ((uint64_t)row_count * node_count + 1) / 2 * 4;
    uint64_t end = ring_at + (uint64_t)given->window * given->outputs * sliding * sizeof *ring;
    if (end > count || !given->window)
        return 0;
    table = given;
    nodes = node_count;
    outputs = given->outputs;
    rows = row_count;
    weights = (const uint16_t *)(bytes + weights_at);
    ring = (stored_sum *)(bytes + ring_at);
    slot = node = code_sum = 0;
    memset(sums, 0, sizeof sums);
    readout_restart(sliding ? 0 : given->rest);
    return (uint32_t)end;
}

uint32_t readout_outputs(void)
{
    return outputs;
}

void readout_once(uint32_t skip, uint32_t length)
{
    skip_left = skip;
    window = length;
    slides = false;
    steps = 0;
    oldest = ring;
    memset(totals, 0, outputs * sizeof *totals);
}

void readout_restart(uint32_t skip)
{
    readout_once(skip, table->window);
    slides = table->rest == READOUT_SLIDES;
}

/* The barrier keeps the compiler from loading every code first, and so running out of registers. */
#define PRODUCT(k) \
    sum += (uint32_t)row[k] * codes[k]; \
    __asm__("" : "+r"(sum) : : "memory");
#define FOUR_PRODUCTS(k) PRODUCT(k) PRODUCT(k + 1) PRODUCT(k + 2) PRODUCT(k + 3)

static __attribute__((noinline)) void add_products(const uint16_t *codes, uint32_t count)
{
    const uint16_t *row = weights + node;
    const uint32_t stride = nodes;
    for (uint64_t *total = sums, *end = sums + rows; total < end; total++, row += stride) {
        uint32_t sum = 0;
        if (count == BLOCK) {
            FOUR_PRODUCTS(0) FOUR_PRODUCTS(4) FOUR_PRODUCTS(8) FOUR_PRODUCTS(12)
        } else {
            for (uint32_t k = 0; k < count; k++)
                sum += (uint32_t)row[k] * codes[k];
        }
        *total += sum;
    }
}

static void add_block(const int16_t *readings, uint32_t count)
{
    uint16_t codes[BLOCK];
    uint32_t sum = 0;
    for (uint32_t k = 0; k < count; k++)
        sum += codes[k] = (uint16_t)((uint32_t)(readings[k] + 32768) >> 4);
    code_sum += sum;
    add_products(codes, count);
}

static void keep_step(void)
{
    bool full = slides && steps == window;
    int64_t zero = (int64_t)code_sum * ZERO_WEIGHT;
    for (uint32_t output = 0; output < outputs; output++) {
        int64_t share = (int64_t)sums[output] - zero;
        if (rows > outputs)
            share = 256 * share + (int64_t)sums[outputs + output] - zero;
        totals[output] += full ? share - *oldest : share;
        if (slides)
            *oldest++ = share;
    }
    if (slides && oldest == ring + window * outputs)
        oldest = ring;
    memset(sums, 0, rows * sizeof *sums);
    code_sum = 0;
    steps += !full;
}

enum readout_event readout_follow(void)
{
    for (uint32_t blocks = 0; node < nodes; blocks++) {
        if (blocks == MOST_BLOCKS)
            return READOUT_MORE;
        uint32_t count = nodes - node < BLOCK ? nodes - node : BLOCK;
        if (loop_stored() - slot < count)
            return READOUT_WAITS;
        const int16_t *readings = loop_readings(slot, &count);
        if (!skip_left)
            add_block(readings, count);
        node += count;
        slot += count;
    }
    node = 0;
    if (skip_left) {
        skip_left--;
        return READOUT_STEP;
    }
    keep_step();
    return steps == window ? READOUT_ANSWER : READOUT_STEP;
}

uint32_t readout_slots(void)
{
    return slot;
}

bool readout_answers(double *answers)
{
    if (!steps)
        return false;
    for (uint32_t output = 0; output < outputs; output++) {
        double total = table->units[output].scale * (double)totals[output];
        answers[output] = (steps == 1 ? total : total / steps) + table->units[output].offset;
    }
    if (!slides)
        readout_restart(table->rest == READOUT_SLIDES ? 0 : table->rest);
    return true;
}

#endif
