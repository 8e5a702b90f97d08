/* What the core needs from a board. board_traits.h, in the board's folder, defines:
 *
 *   BOARD_NAME           a string of at most 11 characters
 *   BOARD_CAPABILITIES   bits of `enum capability`, apart from the two that follow
 *   BOARD_WIDE           1 for 32-bit sizes, long frames and 16-bit storage; 0 to save memory
 *   BOARD_RESENDS        1 if a wide board's link has flow control and no bootloader behind it
 *   BOARD_CLOCK_HZ       the clock that times the ticks
 *   BOARD_POOL_BYTES     RAM to share between inputs, mask, readout, delay line and receive queue
 *   BOARD_TICK_CYCLES    the shortest tick with one row of mask, leaving aside receiving inputs
 *   BOARD_ROW_CYCLES     what each further row adds to a tick
 *   BOARD_INPUT_CYCLES   the work of receiving one input
 *   BOARD_LONGEST_TICK   in cycles
 *   BOARD_LAG            ticks from computing a code to reading the node's answer to it
 *   BOARD_ATOMIC         a prefix that keeps interrupts out of the block after it
 *   board_multiply()     the int32_t product of two int16_t
 *   board_nearest_tick() the uint32_t tick that the timer makes when asked for this many cycles
 *
 * A wide board with flash for a stored model also defines BOARD_MODEL; see standalone.h.
 *
 * The board calls the functions of controller.h from its main loop, and the tick functions of
 * loop.h from its timer's interrupt.
 */
#ifndef BOARD_H
#define BOARD_H

#include <stdbool.h>
#include <stdint.h>

#include "board_traits.h"

#if BOARD_WIDE
typedef uint32_t length_t; /* of anything in the pool, and of a tick */
typedef uint32_t count_t;  /* shared with the tick, so read and written in one instruction */
#define MAX_PAYLOAD 240u   /* bytes; a whole frame stays within one block of COBS */
#define MAX_FRAME_STATES 160u
#define MAX_FIFO 16384u
#define MAX_CHANNELS 120u
#define MIN_QUEUE_BYTES 512u
#else
typedef uint16_t length_t;
typedef uint8_t count_t;
#define MAX_PAYLOAD 64u
#define MAX_FRAME_STATES 32u
#define MAX_FIFO 128u
#define MAX_CHANNELS 16u
#define MIN_QUEUE_BYTES 96u /* the longest frame and a STOP */
#endif

/* Start ticking, under the watchdog. A run that waits for its inputs starts and parks often. */
void board_start(length_t tick_cycles);

/* Stop ticking and put SAFE_CODE on the DAC. */
void board_park(void);

/* Read the ADC between runs, as loop_store() takes it. False if the chip does not answer. */
bool board_read(int16_t *reading);

/* Write SERIAL_BYTES bytes, or leave them zero if the board has no serial number. */
void board_serial_number(uint8_t *bytes);

/* From now on, write received bytes round this ring, from its start, as circular DMA would. */
void board_receive(uint8_t *ring, uint8_t *ring_end);

/* Where the next received byte will go. A link with flow control stops short of `unparsed`. On
 * any other the host's credit sees to that; if it fails, the CRC or the sequence number shows it. */
const uint8_t *board_received_to(const uint8_t *unparsed);

/* Start sending. The bytes stay untouched for as long as board_sending() is true. */
void board_send(const uint8_t *bytes, uint8_t count);
bool board_sending(void);

#endif
