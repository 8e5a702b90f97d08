#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "frame.h"
#include "harness.h"

#define BUFFER_BYTES 16384
#define INPUT_MARGIN_CYCLES (CLOCK_HZ / 500)  /* time for a frame to arrive and be parsed */
#define QUIET_CYCLES (CLOCK_HZ / 10 * 3)      /* the board gives up on its host after 0.5 s */
#define STALE_BYTES 64                        /* what a bridge keeps for the next program */
#define UNSET_SPEED B50
#define DAMAGED_BYTE (FRAME_PAYLOAD + 1)

/* One direction. Bytes before `ready` are whole frames, or need no delimiter to go on. */
struct lane {
    uint8_t bytes[BUFFER_BYTES];
    size_t start, ready, end;
    struct frame_parser parser;
    uint8_t type; /* of the frames to damage */
    enum damage damage;
};

static struct lane to_board = {.type = MSG_INPUTS}, to_host = {.type = MSG_STATES};
static int port = -1;
static bool host_present, inputs_ended, board_waits, new_run;
static uint64_t nodes, channels, tick_cycles, slots_granted;
static avr_cycle_count_t heard_at, inputs_at, delivered_at;

const char *cable_plug(void)
{
    struct termios mode;
    port = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
    if (port < 0 || grantpt(port) || unlockpt(port) || tcgetattr(port, &mode)) {
        perror("pseudo-terminal");
        exit(1);
    }
    cfmakeraw(&mode);
    cfsetspeed(&mode, UNSET_SPEED);
    tcsetattr(port, TCSANOW, &mode);
    close(open(ptsname(port), O_RDWR | O_NOCTTY)); /* from now on, POLLHUP means no host */
    return ptsname(port);
}

void cable_unplug(void)
{
    close(port);
    port = -1;
    host_present = false;
}

bool cable_host_present(void)
{
    return host_present;
}

/* POLLHUP can miss a quick close and open, but every program sets the port's speed. */
bool cable_opened(void)
{
    struct termios mode;
    if (tcgetattr(port, &mode) || cfgetospeed(&mode) == UNSET_SPEED)
        return false;
    cfsetspeed(&mode, UNSET_SPEED);
    tcsetattr(port, TCSANOW, &mode);
    return true;
}

/* Returns whether the byte completed a good frame, which is then in the lane's parser. */
static bool carry(struct lane *lane, uint8_t byte)
{
    if (lane->end == BUFFER_BYTES) {
        memmove(lane->bytes, lane->bytes + lane->start, lane->end - lane->start);
        lane->ready -= lane->start;
        lane->end -= lane->start;
        lane->start = 0;
    }
    if (lane->end < BUFFER_BYTES)
        lane->bytes[lane->end++] = byte;
    const uint8_t *next = &byte;
    bool good = frame_feed(&lane->parser, &next, next + 1) == FRAME_GOOD;
    bool all_held = lane->end - lane->ready == lane->parser.payload_bytes + FRAME_OVERHEAD;
    if (good && lane->damage && lane->parser.bytes[FRAME_TYPE] == lane->type &&
        lane->parser.payload_bytes && all_held) {
        if (lane->damage == DROP)
            lane->end = lane->ready;
        else
            lane->bytes[lane->ready + DAMAGED_BYTE] ^= 0x04;
        lane->damage = INTACT;
        report("damaged", get32(lane->parser.bytes + FRAME_INDEX));
    }
    if (!byte || !lane->damage)
        lane->ready = lane->end;
    return good;
}

static void follow(const struct frame_parser *frame)
{
    const uint8_t *payload = frame->bytes + FRAME_PAYLOAD;
    heard_at = avr->cycle;
    switch (frame->bytes[FRAME_TYPE]) {
    case MSG_CONFIGURE:
        tick_cycles = get32(payload + REGISTER_TICK);
        nodes = get32(payload + REGISTER_NODES);
        channels = payload[REGISTER_CHANNELS];
        board_waits = get32(payload + REGISTER_LEAD_IN);
        new_run = true;
        slots_granted = 0;
        inputs_ended = false;
        break;
    case MSG_INPUTS:
        slots_granted += channels ? nodes * (frame->payload_bytes / 2) / channels : 0;
        if (frame->payload_bytes)
            inputs_at = avr->cycle;
        break;
    case MSG_END:
    case MSG_STOP:
    case MSG_HELLO:
        inputs_ended = true;
    }
}

/* Whole frames only, so that cable_pulse() falls between two. */
static size_t deliverable(void)
{
    size_t held = bridge_held(), end = to_host.ready;
    while (end > to_host.start && (end + held > to_host.end || to_host.bytes[end - 1]))
        end--;
    return end - to_host.start;
}

void cable_pulse(void)
{
    if (!deliverable() && write(port, "", 1) < 0)
        report("pulse-lost", 0);
}

bool cable_exchange(int wait_ms)
{
    uint8_t bytes[BUFFER_BYTES / 4];
    ssize_t count = host_present ? write(port, to_host.bytes + to_host.start, deliverable()) : 0;
    if (count > 0) {
        to_host.start += count;
        delivered_at = avr->cycle;
    }
    bool blocked = host_present && deliverable();
    struct pollfd watch[] = {{port, POLLIN | (blocked ? POLLOUT : 0), 0}};
    poll(watch, 1, wait_ms);
    host_present = port >= 0 && !(watch->revents & POLLHUP);
    if (!host_present) {
        if (to_host.ready - to_host.start > STALE_BYTES)
            to_host.start = to_host.ready - STALE_BYTES;
        while (read(port, bytes, sizeof bytes) > 0) {}
        if (port >= 0)
            poll(NULL, 0, wait_ms); /* POLLHUP cut the wait short */
        return false;
    }
    if (to_board.end - to_board.start > BUFFER_BYTES / 2)
        return false;
    count = read(port, bytes, sizeof bytes);
    for (ssize_t i = 0; i < count; i++)
        if (carry(&to_board, bytes[i]))
            follow(&to_board.parser);
    if (count > 0)
        chip_hear_host();
    return count > 0;
}

int cable_take(void)
{
    int byte = -1;
    while (byte < 0 && to_board.start < to_board.ready)
        byte = bridge_pass(to_board.bytes[to_board.start++], false);
    return byte;
}

size_t cable_backlog(void)
{
    return to_board.ready - to_board.start;
}

void cable_give(uint8_t byte)
{
    int passed = bridge_pass(byte, true);
    const struct frame_parser *frame = &to_host.parser;
    if (passed >= 0 && carry(&to_host, passed) && board_waits &&
        frame->bytes[FRAME_TYPE] == MSG_STATES &&
        get32(frame->bytes + FRAME_INDEX) + frame->payload_bytes * 2 / 3 == slots_granted)
        report("answered", (double)(avr->cycle - inputs_at) / CLOCK_HZ);
}

void cable_damage_inputs(enum damage damage)
{
    to_board.damage = damage;
}

void cable_damage_states(enum damage damage)
{
    to_host.damage = damage;
}

bool cable_run_is_new(void)
{
    bool was = new_run;
    new_run = false;
    return was;
}

avr_cycle_count_t cable_heard_at(void)
{
    return heard_at;
}

bool cable_needs_host(uint64_t ticks)
{
    /* A board at its fastest parses slowly, so wait sooner wherever its buffer is long enough. */
    uint64_t margin = INPUT_MARGIN_CYCLES, sooner = 32 * nodes * tick_cycles;
    if (sooner > margin)
        margin = sooner < 3 * margin ? sooner : 3 * margin;
    bool inputs_low = (ticks + 3) * tick_cycles + margin > slots_granted * tick_cycles;
    /* A host that has been given nothing since it spoke has nothing to answer. */
    bool quiet = avr->cycle - heard_at > QUIET_CYCLES && delivered_at > heard_at;
    return (inputs_low && !inputs_ended && !board_waits) || quiet ||
           to_host.ready - to_host.start > BUFFER_BYTES / 2;
}
