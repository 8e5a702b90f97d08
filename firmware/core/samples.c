#include "samples.h"

#include <stddef.h>

#include "board.h"

#if BOARD_WIDE

static const struct samples_table *table;
static const stored_double *lines;
static stored_double *history;
static uint32_t span, newest;

const struct samples_table *samples_prepare(uint8_t *bytes, uint32_t count, uint32_t inputs)
{
    struct samples_table *given = (struct samples_table *)bytes;
    if (count < sizeof *given || given->channels - 1 >= MAX_SAMPLE_CHANNELS ||
        (uint64_t)given->channels * given->dimension != inputs)
        return NULL;
    uint64_t samples = (uint64_t)(given->dimension - 1) * given->lag + 1;
    if (sizeof *given + sizeof *history * (given->channels * (2 + samples) + 2 * inputs) != count)
        return NULL;
    lines = given->values + 2 * given->channels;
    history = given->values + 2 * (given->channels + inputs);
    span = (uint32_t)samples;
    newest = span - 1;
    return table = given;
}

static bool keep(const double *sample)
{
    const stored_double *range = table->values;
    bool inside = true;
    newest = newest + 1 == span ? 0 : newest + 1;
    for (uint32_t k = 0; k < table->channels; k++, range += 2) {
        bool high = sample[k] > range[1], low = !(sample[k] >= range[0]);
        history[newest * table->channels + k] = high ? range[1] : low ? range[0] : sample[k];
        inside &= !high && !low;
    }
    return inside;
}

void samples_fill(const double *sample)
{
    for (uint32_t k = 0; k < span; k++)
        keep(sample);
}

bool samples_levels(const double *sample, int16_t *levels)
{
    bool inside = keep(sample);
    const stored_double *line = lines;
    for (uint32_t back = 0; back < table->dimension; back++) {
        uint32_t age = back * table->lag, row = newest - age + (age > newest ? span : 0);
        for (uint32_t k = 0; k < table->channels; k++, line += 2) {
            double raised = history[row * table->channels + k] * line[0] + line[1] + 32768.5;
            int32_t level = !(raised > 0) ? 0 : raised > 65535 ? 65535 : (int32_t)raised;
            *levels++ = (int16_t)(level - 32768);
        }
    }
    return inside;
}

#endif
