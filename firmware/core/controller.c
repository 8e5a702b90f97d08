#include "controller.h"

#include <string.h>

#include "answers.h"
#include "frame.h"
#include "image.h"
#include "loop.h"

#define CAPABILITIES \
    ((BOARD_CAPABILITIES) | BOARD_WIDE * (CAN_WIDE | CAN_READOUT) | BOARD_RESENDS * CAN_RESEND)
#if BOARD_WIDE
#define ANSWERING image.readout_bytes
#else
#define ANSWERING false
#endif
#define SILENCE_CYCLES (BOARD_CLOCK_HZ / 2)
#define NAME_AT (29u + SERIAL_BYTES)

static enum { IDLE, LOADING, RUNNING } state;
static uint8_t last_reset;

static struct frame_parser request;
static const uint8_t *const payload = request.bytes + FRAME_PAYLOAD;

/* One frame is written while the other is on the wire. */
static uint8_t replies[2][FRAME_OVERHEAD + PACKED_BYTES(MAX_FRAME_STATES)];
static uint8_t *reply;
static uint8_t reply_bytes; /* not 0 while `reply` is finished and waits for its turn */

static uint8_t sequence;        /* of the last frame taken from the queue */
static uint8_t inputs_left;     /* in `request`, waiting for room in the loop */
static const uint8_t *unparsed; /* in the queue */
static uint8_t frame_states;
static uint32_t inputs_received, slots_sent;
static length_t unheard, most_unheard; /* slots sent since the host's last frame */

static void send(uint8_t type, uint32_t index, uint8_t payload_bytes)
{
    reply[FRAME_TYPE] = type;
    reply[FRAME_SEQUENCE] = sequence;
    put32(reply + FRAME_INDEX, index);
    reply_bytes = frame_seal(reply, payload_bytes);
}

/* An odd last reading takes two bytes. */
static void send_states(uint32_t slot, uint8_t count)
{
    send(MSG_STATES, slot, (uint8_t)(count + (count + 1) / 2));
}

static void send_stopped(uint8_t reason)
{
    state = IDLE;
    inputs_left = 0;
    reply[FRAME_PAYLOAD] = reason;
    send(MSG_STOPPED, slots_sent, 1);
}

/* A run reports its end once its last states are out; anything else ends at once. */
static void stop(uint8_t reason)
{
    loop_halt(reason);
    if (state != RUNNING)
        send_stopped(loop_reason());
}

#if BOARD_RESENDS

/* Parsing goes on while these are served, since a host that cannot write does not read either. */
#define MAX_RESENDS 16u
static struct {
    uint32_t slot, count;
} resends[MAX_RESENDS];
static uint32_t resends_asked, resends_done;

/* The host asks again for whatever finds no room here. */
static void accept_resend(uint32_t slot)
{
    uint32_t sent = slots_sent - slot, asked = request.payload_bytes == 4 ? get32(payload) : 0;
    if (!sent && state == IDLE) {
        stop(REASON_ASKED); /* which repeats the reason of a run that has ended */
    } else if (sent && asked && resends_asked - resends_done < MAX_RESENDS) {
        resends[resends_asked % MAX_RESENDS].slot = slot;
        resends[resends_asked++ % MAX_RESENDS].count = asked < sent ? asked : sent;
    }
}

/* No states at all say that they are gone. */
static void resend(void)
{
    uint32_t *slot = &resends[resends_done % MAX_RESENDS].slot;
    uint32_t *left = &resends[resends_done % MAX_RESENDS].count;
    uint8_t count = *left < frame_states ? (uint8_t)*left : frame_states;
    if (!loop_recall(reply + FRAME_PAYLOAD, *slot, count))
        count = 0;
    send_states(*slot, count);
    *slot += count;
    *left -= count;
    resends_done += !count || !*left;
}

#endif

static void identify(uint32_t index)
{
    static const char name[] = BOARD_NAME;
    uint8_t *answer = reply + FRAME_PAYLOAD;
    state = IDLE;
    put16(answer, PROTOCOL_VERSION);
    put16(answer + 2, CAPABILITIES);
    put32(answer + 4, BOARD_CLOCK_HZ);
    put32(answer + 8, BOARD_POOL_BYTES);
    put32(answer + 12, BOARD_LONGEST_TICK);
    put16(answer + 16, BOARD_TICK_CYCLES);
    put16(answer + 18, BOARD_ROW_CYCLES);
    put16(answer + 20, BOARD_INPUT_CYCLES);
    put16(answer + 22, MAX_FIFO);
    answer[24] = MAX_CHANNELS;
    answer[25] = MAX_PAYLOAD;
    answer[26] = MAX_FRAME_STATES;
    answer[27] = BOARD_LAG + 1;
    answer[28] = last_reset;
    board_serial_number(memset(answer + NAME_AT - SERIAL_BYTES, 0, SERIAL_BYTES));
    memcpy(answer + NAME_AT, name, sizeof name - 1);
    send(MSG_IDENTITY, index, NAME_AT + sizeof name - 1);
}

static void probe(uint32_t index)
{
    uint8_t *answer = reply + FRAME_PAYLOAD;
    int16_t reading;
    answer[2] = board_read(&reading);
    put16(answer, (uint16_t)reading);
    send(MSG_READING, index, 3);
}

static void place_queue(void)
{
    unparsed = image.queue;
    board_receive(image.queue, image.queue_end);
}

static void configure(uint32_t index)
{
    frame_states = payload[REGISTER_FRAME_STATES];
    slots_sent = inputs_received = 0;
    if (request.payload_bytes != REGISTER_BYTES || !frame_states ||
        frame_states > MAX_FRAME_STATES || !image_begin(payload)) {
        frame_states = 0;
        send_stopped(REASON_REFUSED);
        return;
    }
    place_queue();
    state = LOADING;
    most_unheard = (length_t)(SILENCE_CYCLES / loop_settings()->tick);
    uint8_t *answer = memcpy(reply + FRAME_PAYLOAD, payload, REGISTER_BYTES);
    put32(answer + REGISTER_TICK, loop_settings()->tick);
    send(MSG_SETTINGS, index, REGISTER_BYTES);
}

static void load(uint32_t index)
{
    if (!image_fill(index, payload, request.payload_bytes)) {
        stop(REASON_REFUSED);
        return;
    }
    put16(reply + FRAME_PAYLOAD, crc16(CRC_START, image.body + index, request.payload_bytes));
    send(MSG_LOADED, index, 2);
}

static bool begin_run(void)
{
    if (!image_complete() || (ANSWERING && !answers_begin()))
        return false;
    state = RUNNING;
    return true;
}

static void accept_inputs(uint8_t type, uint32_t index)
{
    if (index != inputs_received) {
        stop(REASON_LOST);
    } else if (request.payload_bytes & 1 || (state == LOADING && !begin_run())) {
        stop(REASON_REFUSED);
    } else if (type == MSG_END && ANSWERING) {
        answers_end_inputs(inputs_received);
    } else if (type == MSG_END) {
        loop_end_inputs();
    } else {
        inputs_left = request.payload_bytes / 2;
        inputs_received += inputs_left;
    }
}

static void dispatch(void)
{
    uint8_t type = request.bytes[FRAME_TYPE];
    uint32_t index = get32(request.bytes + FRAME_INDEX);
    unheard = 0;
#if BOARD_RESENDS
    if (type == MSG_RESEND) {
        accept_resend(index);
        return;
    }
#endif
    if (type == MSG_INPUTS || type == MSG_END) {
        if (state == IDLE)
            return; /* the rest of a run that has stopped */
        if (request.bytes[FRAME_SEQUENCE] == (uint8_t)(sequence + 1)) {
            sequence++;
            accept_inputs(type, index);
        } else if (!BOARD_RESENDS) {
            stop(REASON_LOST);
        }
        return;
    }
    sequence = request.bytes[FRAME_SEQUENCE];
    if (type == MSG_STOP || state == RUNNING)
        stop(REASON_ASKED);
    else if (type == MSG_HELLO)
        identify(index);
    else if (type == MSG_PROBE)
        probe(index);
    else if (type == MSG_CONFIGURE)
        configure(index);
    else if (type == MSG_LOAD && state == LOADING)
        load(index);
    else
        send_stopped(REASON_REFUSED);
}

static bool push_inputs(void)
{
    count_t room = loop_room();
    uint8_t count = inputs_left < room ? inputs_left : (uint8_t)room;
    const uint8_t *at = payload + request.payload_bytes - 2 * inputs_left;
    inputs_left -= count;
    for (uint8_t left = count; left; left--, at += 2)
        loop_push_input((int16_t)get16(at));
    /* A board that is not ticking has no interrupt to bring it back here. */
    return !inputs_left || (count && loop_reason());
}

static bool receive(void)
{
    if (inputs_left)
        return push_inputs();
    if (state != RUNNING && reply_bytes)
        return false; /* the next frame may need a reply */
    const uint8_t *received_to = board_received_to(unparsed);
    if (unparsed == received_to)
        return false;
    enum frame_result result =
        frame_feed(&request, &unparsed, unparsed < received_to ? received_to : image.queue_end);
    if (unparsed == image.queue_end)
        unparsed = image.queue;
    if (result == FRAME_GOOD)
        dispatch();
    else if (result == FRAME_BAD && state != IDLE && !BOARD_RESENDS)
        stop(REASON_CORRUPT);
    return true;
}

/* True if the readout has more to do at once. */
static bool transmit(void)
{
    bool behind = false;
    bool parked = loop_steer(); /* before the count, which is final once this is true */
    count_t unsent = loop_unsent();
    if (unheard + unsent > most_unheard)
        loop_halt(REASON_HOST_SILENT);
    if (reply_bytes)
        return false;
    if (ANSWERING) {
        uint32_t row;
        uint8_t bytes = answers_next(reply + FRAME_PAYLOAD, &row, &behind);
        parked = parked && !behind && loop_steer(); /* an answer may have been fed back */
        if (bytes) {
            send(MSG_ANSWERS, row, bytes);
            return false;
        }
        if (!parked) /* the readout still needs the rest */
            unsent = (count_t)(readout_slots() - slots_sent);
    }
    if (unsent >= frame_states || (parked && unsent)) {
        uint8_t count = unsent < frame_states ? (uint8_t)unsent : frame_states;
        count = loop_take(reply + FRAME_PAYLOAD, count);
        send_states(slots_sent, count);
        slots_sent += count;
        unheard += count;
    } else if (parked && loop_reason() != REASON_WAITING) {
        send_stopped(loop_reason());
    }
    return behind;
}

void controller_pulse(void)
{
    static const uint8_t delimiter = 0;
    if (!board_sending())
        board_send(&delimiter, 1);
}

void controller_boot(uint8_t reset_cause)
{
    image_clear();
    place_queue();
    controller_pulse(); /* cuts off whatever a bootloader or a broken frame left on the line */
    reply = replies[0];
    reply[FRAME_PAYLOAD] = last_reset = reset_cause;
    send(MSG_BOOTED, 0, 1);
}

bool controller_poll(void)
{
#if BOARD_RESENDS
    if (resends_asked != resends_done && !reply_bytes)
        resend();
#endif
    bool behind = state == RUNNING && transmit();
    if (reply_bytes && !board_sending()) {
        board_send(reply, reply_bytes);
        reply = reply == replies[0] ? replies[1] : replies[0];
        reply_bytes = 0;
        return true;
    }
    return receive() || behind;
}
