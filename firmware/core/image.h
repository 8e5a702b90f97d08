/* All that a run needs: the registers, then a body of mask and readout. An image comes from the
 * host in frames, or from flash in one piece, and is laid out in the pool. */
#ifndef IMAGE_H
#define IMAGE_H

#include "board.h"

struct image {
    uint8_t *body;              /* the mask, and then the readout */
    uint8_t *queue, *queue_end; /* the rest of the pool, for received bytes */
    length_t body_bytes, filled;
#if BOARD_WIDE
    uint8_t *readout; /* at a multiple of 4 bytes */
    length_t readout_bytes;
#endif
};

extern struct image image;

/* Give the whole pool to the queue. */
void image_clear(void);

/* Lay out the pool for REGISTER_BYTES of registers and prepare the loop, which then waits for
 * inputs. False, with nothing changed, if the board cannot run them. */
bool image_begin(const uint8_t *registers);

/* Store a piece of the body. False if it leaves a gap or passes the end. */
bool image_fill(uint32_t at, const uint8_t *bytes, length_t count);

static inline bool image_complete(void)
{
    return image.filled == image.body_bytes;
}

#endif
