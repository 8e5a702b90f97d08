/* The numbers of the wire format. PROTOCOL.md says what they mean. */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#ifndef PROTOCOL_VERSION
#define PROTOCOL_VERSION 2
#endif

enum message {
    /* host to board */
    MSG_HELLO = 0x01,
    MSG_CONFIGURE = 0x02,
    MSG_LOAD = 0x03,
    MSG_INPUTS = 0x04,
    MSG_END = 0x05,
    MSG_STOP = 0x06,
    MSG_PROBE = 0x07,
    MSG_RESEND = 0x08,
    /* board to host */
    MSG_IDENTITY = 0x81,
    MSG_SETTINGS = 0x82,
    MSG_LOADED = 0x83,
    MSG_STATES = 0x84,
    MSG_BOOTED = 0x85,
    MSG_STOPPED = 0x86,
    MSG_READING = 0x87,
    MSG_ANSWERS = 0x90,
};

enum reason {
    REASON_NONE,
    REASON_DONE,
    REASON_ASKED,
    REASON_REFUSED,
    REASON_CORRUPT,
    REASON_LOST,
    REASON_UNDERRUN,
    REASON_OVERFLOW,
    REASON_MISSED_TICK,
    REASON_HOST_SILENT,
    REASON_RANGE,
    REASON_NO_ADC,
    REASON_LATE_DAC,
    REASON_WAITING = 0xFF, /* never sent: the run goes on when inputs come */
};

enum capability {
    CAN_WIDE = 1 << 0,
    CAN_RESEND = 1 << 1,
    CAN_READOUT = 1 << 2,
    CAN_STAND_ALONE = 1 << 3,
};

enum reset_cause { RESET_UNKNOWN, RESET_POWER, RESET_BROWN_OUT, RESET_PIN, RESET_WATCHDOG };

/* Offsets into the registers, which are the payload of CONFIGURE and the start of an image. */
enum {
    REGISTER_TICK = 0,
    REGISTER_NODES = 4,
    REGISTER_DELAY = 8,
    REGISTER_LINE = 12,
    REGISTER_LEAD_IN = 16,
    REGISTER_READOUT_BYTES = 20,
    REGISTER_OFFSET = 24,
    REGISTER_FEEDBACK = 28,
    REGISTER_BIAS_LEVEL = 30,
    REGISTER_LOWEST = 32,
    REGISTER_HIGHEST = 34,
    REGISTER_FIFO = 36,
    REGISTER_PREFILL = 38,
    REGISTER_CHANNELS = 40,
    REGISTER_FRAME_STATES = 41,
    REGISTER_BYTES = 42,
};

#ifndef SAFE_CODE
#define SAFE_CODE 2048u /* mid-scale, which the level shifter turns into 0 V */
#endif
#define MIN_LINE 128u /* readings; the delay line also holds those not yet sent */
#define SERIAL_BYTES 8u

#endif
