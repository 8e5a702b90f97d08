#include "image.h"

#include <string.h>

#include "frame.h"
#include "loop.h"

static union {
    uint32_t aligned;
    uint8_t bytes[BOARD_POOL_BYTES]; /* fifo, mask, readout, delay line, receive queue */
} pool;

struct image image;

void image_clear(void)
{
    image = (struct image){.queue = pool.bytes, .queue_end = pool.bytes + BOARD_POOL_BYTES};
}

bool image_begin(const uint8_t *registers)
{
    /* No length that fits is above the pool's, so none below overflows its type or a sum. */
    for (uint8_t at = REGISTER_NODES; at <= REGISTER_READOUT_BYTES; at += 4)
        if (get32(registers + at) > BOARD_POOL_BYTES)
            return false;
    uint32_t tick = get32(registers + REGISTER_TICK);
    uint16_t fifo = get16(registers + REGISTER_FIFO), prefill = get16(registers + REGISTER_PREFILL);
    if (tick < BOARD_TICK_CYCLES || tick > BOARD_LONGEST_TICK || fifo < 2 || fifo > MAX_FIFO ||
        fifo & (fifo - 1) || prefill > fifo)
        return false;
    struct loop_settings set = {
        .tick = (length_t)board_nearest_tick(tick),
        .nodes = (length_t)get32(registers + REGISTER_NODES),
        .delay = (length_t)get32(registers + REGISTER_DELAY),
        .line = (length_t)get32(registers + REGISTER_LINE),
        .lead_in = (length_t)get32(registers + REGISTER_LEAD_IN),
        .offset = (int32_t)get32(registers + REGISTER_OFFSET),
        .feedback = (int16_t)get16(registers + REGISTER_FEEDBACK),
        .bias_level = (int16_t)get16(registers + REGISTER_BIAS_LEVEL),
        .lowest_code = get16(registers + REGISTER_LOWEST),
        .highest_code = get16(registers + REGISTER_HIGHEST),
        .fifo = (count_t)fifo,
        .prefill = (count_t)prefill,
        .channels = registers[REGISTER_CHANNELS],
    };
    length_t readout_bytes = (length_t)get32(registers + REGISTER_READOUT_BYTES);
    uint32_t mask_bytes = STORED_BYTES((uint32_t)set.nodes * (set.channels + !!set.bias_level));
    uint32_t line_at = 2 * fifo + mask_bytes + (readout_bytes + 3) / 4 * 4;
    uint32_t queue_at = line_at + STORED_BYTES(set.line);
    if (!set.nodes || !set.channels || set.channels > MAX_CHANNELS || set.prefill < set.channels ||
        set.delay <= BOARD_LAG || set.line & 1 || set.line < MIN_LINE ||
        set.line < set.delay + set.lead_in || set.highest_code > 4095 ||
        (readout_bytes && !BOARD_WIDE) ||
        queue_at > BOARD_POOL_BYTES - MIN_QUEUE_BYTES)
        return false;
    uint8_t *body = pool.bytes + 2 * fifo;
    if (!loop_prepare(&set, (void *)pool.bytes, (void *)body, (void *)(pool.bytes + line_at)))
        return false;
    image_clear();
    image.body = body;
    image.body_bytes = (length_t)mask_bytes + readout_bytes;
    image.queue += queue_at;
#if BOARD_WIDE
    image.readout = body + mask_bytes;
    image.readout_bytes = readout_bytes;
#endif
    return true;
}

bool image_fill(uint32_t at, const uint8_t *bytes, length_t count)
{
    if (at > image.filled || count > image.body_bytes - at)
        return false;
    memcpy(image.body + at, bytes, count);
    image.filled = (length_t)at + count;
    return true;
}
