/* The delay loop: code = feedback * reading[n - delay] + mask[n] . levels + bias[n] + offset.
 *
 * A reading has 12 bits, and is handled as the top bits of an int16_t.
 */
#ifndef LOOP_H
#define LOOP_H

#include "packing.h"

/* The registers of PROTOCOL.md. */
struct loop_settings {
    length_t tick, nodes, delay, line, lead_in;
    int32_t offset;
    int16_t feedback, bias_level;
    uint16_t lowest_code, highest_code;
    count_t fifo, prefill;
    uint8_t channels;
};

/* For the main loop. */

/* Make ready for a run. The loop then waits for `prefill` inputs. False, with nothing changed, if
 * the fifo is too short for them and for the lead-in. */
bool loop_prepare(const struct loop_settings *settings, int16_t *fifo, cell_t *mask, cell_t *line);
const struct loop_settings *loop_settings(void);
/* How many inputs may be pushed now. A step takes one for each channel. */
count_t loop_room(void);
/* In eighths of a DAC code, for a mask value of 2^15. */
void loop_push_input(int16_t level);
void loop_end_inputs(void);
/* Start, park and restart the ticks, as the inputs require. Call it whenever a run is on. True if
 * the output is parked and no reading is still to come; loop_reason() then says why. */
bool loop_steer(void);
/* Drive no more slots. Those already driven are still read. The first reason is kept. */
void loop_halt(uint8_t reason);
uint8_t loop_reason(void);

/* Readings that are in and not yet taken. If they fill the line, the run ends. */
count_t loop_unsent(void);
/* Move up to `count` of the oldest, packed, to `bytes`. Returns how many, which is at least 1. */
uint8_t loop_take(uint8_t *bytes, uint8_t count);

#if BOARD_WIDE
/* Slots count from the start of the run, and wrap round. */
uint32_t loop_stored(void);
/* The readings from `slot` on. Cuts *count down to those that are in and lie in one piece. */
const int16_t *loop_readings(uint32_t slot, uint32_t *count);
/* Take readings without sending them. */
void loop_skip(uint32_t count);
/* Pack readings that were taken before. False if the line no longer holds them. */
bool loop_recall(uint8_t *bytes, uint32_t slot, uint8_t count);
#endif

/* For the board: each tick calls these three in order. They are separate so that the first two
 * can run while the ADC's bits arrive. */

uint32_t loop_input_term(void);
uint16_t loop_code(uint32_t input_term);
void loop_store(int16_t reading);

/* Halted, and no reading is still to come. The main loop should now run, and park. */
bool loop_finished(void);

/* For the board, when this tick's reading cannot be trusted: halt, and store no more. */
void loop_abort(uint8_t reason);

#endif
