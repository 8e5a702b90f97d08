/* A model in flash, as mgrc_hw/drivers/backends/mcu/stored.py writes it. */
#ifndef MODEL_H
#define MODEL_H

#include "samples.h"

#define MODEL_MAGIC 0x4352474Du /* MGRC */
#define MODEL_VERSION 2u
#define SENSOR_PINS 3u

/* With cases there is one answer for each, and not one for each sample. */
enum cases { NO_CASES, CASES_OF_ONE_LENGTH, CASES_END_AT_BLANKS };

struct model {
    /* Every version starts with these. The CRC-32 is that of the rest of the model's bytes. */
    uint32_t magic, version, bytes, checksum;

    uint32_t image_at;   /* the registers and the body of image.h */
    uint32_t probe_at;   /* rows of `struct probe_row` */
    uint32_t classes_at; /* for each class, a weight for each output and a constant */
    uint32_t texts_at;   /* the heading, and then each class's name; each ends with a zero */
    uint32_t probe_rows, classes;
    uint32_t washout;    /* steps without an answer at first */
    uint32_t by_cases;   /* an `enum cases` */
    uint32_t rest;       /* idle steps before each case */
    uint32_t by_changes; /* the loop is given a series' changes, and forecasts the next */
    uint32_t most_steps; /* 0 for no limit */
    uint32_t pwm_output;
    uint32_t lively_low, lively_high; /* a step whose largest level is between these has a swing */
    stored_double period_us;          /* between two samples of the pins; 0 to read lines of text */
    stored_double probe_squares;      /* the most that the probe's squared errors may add up to */
    stored_double pwm_line[2];        /* slope and intercept, from an answer to a duty of 0 to 1 */
    stored_double pin_lines[SENSOR_PINS][2]; /* the same, from an ADC code to a sample */
    stored_double idle[MAX_SAMPLE_CHANNELS];
    stored_double trained[MAX_SAMPLE_CHANNELS][2]; /* the range within which the readout holds */
    int8_t decimals[MAX_OUTPUTS];
};

struct probe_row {
    uint32_t skip, steps; /* the answer is the mean over the second stretch */
    stored_double answers[]; /* then int16_t levels for both stretches, padded to 4 bytes */
};

static inline const void *model_part(const struct model *model, uint32_t at)
{
    return (const uint8_t *)model + at;
}

#endif
