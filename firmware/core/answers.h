/* The readout in a host's run: its answers go to the host, and in a free run back into the loop. */
#ifndef ANSWERS_H
#define ANSWERS_H

#include "readout.h"

/* Take the readout of a complete image. False if it is malformed. */
bool answers_begin(void);

/* The host has sent its last input. In place of loop_end_inputs(). */
void answers_end_inputs(uint32_t inputs_received);

/* Follow the loop up to the next answer, and write that and its row's number. Returns how many
 * bytes it has, or 0 if there is none yet. *behind says that readings may still be waiting. */
uint8_t answers_next(uint8_t *bytes, uint32_t *row, bool *behind);

#endif
