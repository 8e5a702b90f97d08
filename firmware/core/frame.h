/* COBS frames with a CRC-16, encoded and decoded in place. */
#ifndef FRAME_H
#define FRAME_H

#include "board.h"
#include "protocol.h"

/* Offsets into a frame's buffer. Byte 0 is the first COBS code. */
enum { FRAME_TYPE = 1, FRAME_SEQUENCE = 2, FRAME_INDEX = 3, FRAME_PAYLOAD = 7 };

/* Bytes on the wire besides the payload: COBS code, header, CRC and delimiter. */
#define FRAME_OVERHEAD 10u
#define CRC_START 0xFFFFu

enum frame_result { FRAME_PARTIAL, FRAME_GOOD, FRAME_BAD };

struct frame_parser {
    uint8_t filled;
    uint8_t payload_bytes; /* of the last good frame */
    uint8_t bytes[MAX_PAYLOAD + FRAME_OVERHEAD];
};

/* Take bytes from *next up to the end of a frame or to `limit`, and move *next past them.
 * After FRAME_GOOD, the decoded frame is in `bytes` until the next call. */
enum frame_result frame_feed(struct frame_parser *parser, const uint8_t **next,
                             const uint8_t *limit);

/* Finish a frame whose header and payload are in place. Returns its length on the wire. */
uint8_t frame_seal(uint8_t *bytes, uint8_t payload_bytes);

uint16_t crc16(uint16_t crc, const uint8_t *bytes, uint8_t count);

static inline uint16_t get16(const uint8_t *at)
{
    return (uint16_t)(at[0] | (uint16_t)at[1] << 8);
}

static inline uint32_t get32(const uint8_t *at)
{
    return get16(at) | (uint32_t)get16(at + 2) << 16;
}

static inline void put16(uint8_t *at, uint16_t value)
{
    at[0] = (uint8_t)value;
    at[1] = (uint8_t)(value >> 8);
}

static inline void put32(uint8_t *at, uint32_t value)
{
    put16(at, (uint16_t)value);
    put16(at + 2, (uint16_t)(value >> 16));
}

#endif
