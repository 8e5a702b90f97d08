#include "answers.h"

#include <string.h>

#include "image.h"
#include "loop.h"
#include "samples.h"

#if BOARD_WIDE

#define MOST_SLOTS 64u /* of short steps in one call, so that arrears do not look like a hang */

static double answers[MAX_OUTPUTS];
static uint32_t rows, free_steps, last_slot;
static bool feeding;

bool answers_begin(void)
{
    uint32_t used = readout_prepare(image.readout, image.readout_bytes, loop_settings()->nodes);
    rows = free_steps = 0;
    feeding = false;
    if (!used || used == image.readout_bytes)
        return used;
    const struct samples_table *samples =
        samples_prepare(image.readout + used, image.readout_bytes - used, loop_settings()->channels);
    free_steps = samples ? samples->free_steps : 0;
    return samples && samples->channels == readout_outputs();
}

void answers_end_inputs(uint32_t inputs_received)
{
    last_slot = inputs_received / loop_settings()->channels * loop_settings()->nodes;
    feeding = free_steps && inputs_received;
    if (!feeding)
        loop_end_inputs();
}

/* The loop waits meanwhile, since a step's last reading comes after the next step would start. */
static void feed_back(void)
{
    int16_t levels[MAX_CHANNELS];
    samples_levels(answers, levels);
    for (uint32_t k = 0; k < loop_settings()->channels; k++)
        loop_push_input(levels[k]);
    last_slot += loop_settings()->nodes;
    feeding = --free_steps;
    if (!feeding)
        loop_end_inputs();
}

uint8_t answers_next(uint8_t *bytes, uint32_t *row, bool *behind)
{
    enum readout_event event;
    uint32_t began = readout_slots();
    while ((event = readout_follow()) == READOUT_STEP && readout_slots() - began < MOST_SLOTS) {}
    *behind = event != READOUT_WAITS;
    uint8_t count = 0;
    if (event == READOUT_ANSWER) {
        readout_answers(answers);
        memcpy(bytes, answers, count = (uint8_t)(readout_outputs() * sizeof *answers));
        *row = rows++;
    }
    if (feeding && readout_slots() == last_slot)
        feed_back();
    return count;
}

#endif
