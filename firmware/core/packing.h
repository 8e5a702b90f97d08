/* Readings and mask values in memory: as int16_t on a wide board, and on any other packed as on the
 * wire. Bytes AA AB BB then hold the high bits of a, the low bits of a and of b, and the high bits
 * of b. */
#ifndef PACKING_H
#define PACKING_H

#include "board.h"

#define PACKED_BYTES(values) ((((uint32_t)(values) + 1) / 2) * 3)

#if BOARD_WIDE

#define STORED_BYTES(values) ((((uint32_t)(values) + 1) / 2) * 4)
typedef int16_t cell_t;

struct cursor {
    cell_t *at;
};

static inline struct cursor cursor_at(cell_t *start, length_t index)
{
    return (struct cursor){start + index};
}

static inline length_t index_of(struct cursor cursor, const cell_t *start)
{
    return (length_t)(cursor.at - start);
}

static inline int16_t read_next(struct cursor *cursor)
{
    return *cursor->at++;
}

static inline void write_next(struct cursor *cursor, int16_t value)
{
    *cursor->at++ = value;
}

#else

#define STORED_BYTES(values) PACKED_BYTES(values)
typedef uint8_t cell_t;

struct cursor {
    cell_t *at;
    bool second;
};

static inline struct cursor cursor_at(cell_t *start, length_t index)
{
    return (struct cursor){start + index / 2 * 3, index & 1};
}

static inline length_t index_of(struct cursor cursor, const cell_t *start)
{
    return (length_t)(cursor.at - start) / 3 * 2 + cursor.second;
}

static inline int16_t read_next(struct cursor *cursor)
{
    uint8_t *pair = cursor->at, high, low = pair[1];
    if (cursor->second) {
        high = pair[2];
        low = (uint8_t)(low << 4);
        cursor->at = pair + 3;
        cursor->second = false;
    } else {
        high = pair[0];
        low &= 0xF0;
        cursor->second = true;
    }
    return (int16_t)((uint16_t)high << 8 | low);
}

static inline void write_next(struct cursor *cursor, int16_t value)
{
    uint8_t *pair = cursor->at, high = (uint8_t)((uint16_t)value >> 8), low = (uint8_t)value & 0xF0;
    if (cursor->second) {
        pair[1] = (pair[1] & 0xF0) | (uint8_t)(low >> 4);
        pair[2] = high;
        cursor->at = pair + 3;
        cursor->second = false;
    } else {
        pair[0] = high;
        pair[1] = (pair[1] & 0x0F) | low;
        cursor->second = true;
    }
}

#endif
#endif
