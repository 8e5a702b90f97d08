/* Samples that the board has itself, in the data's own units, as the loop's inputs: each is held
 * within a range, joined by earlier ones, and scaled. */
#ifndef SAMPLES_H
#define SAMPLES_H

#include "readout.h"

#define MAX_SAMPLE_CHANNELS MAX_OUTPUTS

struct samples_table {
    uint32_t channels, dimension, lag;
    uint32_t free_steps; /* how many answers are fed back after the host's last input */
    /* The lowest and the highest value of each channel; a scale and a shift for each of the loop's
     * inputs; and the last (dimension - 1) * lag + 1 samples, the oldest first. */
    stored_double values[];
};

/* NULL unless the bytes are one whole table, for a loop with so many inputs. */
const struct samples_table *samples_prepare(uint8_t *bytes, uint32_t count, uint32_t inputs);

/* Let this sample stand in for all earlier ones. */
void samples_fill(const double *sample);

/* The next step's inputs. False if the sample had to be held within its range. */
bool samples_levels(const double *sample, int16_t *levels);

#endif
