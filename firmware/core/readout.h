/* The readout: up to 16 weighted sums of each step's readings, and their mean over some steps.
 *
 * It runs in the main loop, on readings that are in the delay line. The sums are exact. Weights
 * and codes are both unsigned, so that a Cortex-M0+ loads either in one instruction, and 16
 * products fit in 32 bits.
 */
#ifndef READOUT_H
#define READOUT_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_OUTPUTS 16u
#define READOUT_SLIDES UINT32_MAX

/* The host's tables lie at multiples of 4 bytes. */
typedef double stored_double __attribute__((aligned(4)));

/* Then come a row of `nodes` uint16_t weights for each output, padded to 4 bytes, and for a
 * sliding window 8 bytes of room for each of its steps and outputs. A mean over several steps has
 * less noise, and so gets finer weights: 256 times one row, plus a second. */
struct readout_table {
    uint32_t outputs;
    uint32_t window; /* steps in a mean */
    uint32_t rest;   /* steps that are left out before each window, or READOUT_SLIDES */
    struct {
        stored_double scale, offset; /* answer = scale * mean sum of (weight - 2^15) code + offset */
    } units[];
};

/* Start on slot 0. Returns how many of the bytes are the table's, or 0 if it is malformed. */
uint32_t readout_prepare(uint8_t *bytes, uint32_t count, uint32_t nodes);
uint32_t readout_outputs(void);

/* Between steps: forget the mean so far, leave `skip` steps out, and go on as the table says. */
void readout_restart(uint32_t skip);
/* The same, with one mean over `window` steps before that. */
void readout_once(uint32_t skip, uint32_t window);

enum readout_event { READOUT_WAITS, READOUT_MORE, READOUT_STEP, READOUT_ANSWER };

/* Take in the loop's new readings, up to a step's end, and for far less time than the guard against
 * a hang allows. After READOUT_ANSWER, read the answers. */
enum readout_event readout_follow(void);
/* How many slots it has taken in. */
uint32_t readout_slots(void);

/* The mean so far. Unless the window slides, the next one then starts. False if it has no step. */
bool readout_answers(double *answers);

#endif
