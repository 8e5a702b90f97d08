#include "loop.h"

#include <string.h>

#include "protocol.h"

#define FRACTION_BITS 18
#define BEING_READ (1u << BOARD_LAG)

/* One structure with its bytes first, which a Cortex-M0+ reaches from a single register. */
static struct {
    volatile uint8_t driven; /* bit k: the code computed k ticks ago was a new slot's */
    volatile bool inputs_ended;
    bool more_rows, ticking;
    int16_t level; /* of this step's first channel */
    struct loop_settings set;

    /* Each counter has one writer and wraps round, so no lock is needed. */
    volatile count_t pushed, popped, stored, taken;
    volatile int16_t *fifo;
    length_t nodes_left;
    cell_t *mask, *line, *line_end;
    struct cursor mask_at, delayed_at, newest_at, unsent_at;

    /* In steps: what a lead-in touches, how many of those would lie before the run's start, and
     * what is left of both in the lead-in that is playing. */
    count_t lead_steps, unborn, replaying, resting;
    count_t capacity; /* of the fifo, less the inputs that a step or a lead-in reads again */
} loop;

static volatile uint8_t halted;

static inline void wrap(struct cursor *cursor)
{
    if (cursor->at == loop.line_end)
        cursor->at = loop.line;
}

static inline int16_t level_at(count_t count)
{
    return loop.fifo[count & (count_t)(loop.set.fifo - 1)];
}

bool loop_prepare(const struct loop_settings *settings, int16_t *fifo, cell_t *mask, cell_t *line)
{
    length_t lead_steps = (settings->lead_in + settings->nodes - 1) / settings->nodes;
    uint32_t kept = (uint32_t)(lead_steps ? lead_steps : 1) * settings->channels;
    if (kept + settings->prefill > settings->fifo)
        return false;
    memset(&loop, 0, sizeof loop);
    loop.set = *settings;
    loop.more_rows = settings->channels > 1 || settings->bias_level;
    loop.fifo = fifo;
    loop.capacity = settings->fifo - (count_t)kept;
    loop.lead_steps = loop.unborn = (count_t)lead_steps;
    loop.mask = mask;
    loop.line = loop.newest_at.at = loop.unsent_at.at = line;
    loop.line_end = cursor_at(line, settings->line).at;
    cell_t *oldest = cursor_at(line, settings->line - settings->delay - settings->lead_in).at;
    memset(oldest, 0, (size_t)(loop.line_end - oldest) * sizeof *line);
    halted = REASON_WAITING;
    return true;
}

const struct loop_settings *loop_settings(void)
{
    return &loop.set;
}

count_t loop_room(void)
{
    count_t queued = loop.pushed - loop.popped;
    return queued < loop.capacity ? loop.capacity - queued : 0;
}

void loop_push_input(int16_t level)
{
    count_t count = loop.pushed;
    loop.fifo[count & (count_t)(loop.set.fifo - 1)] = level;
    loop.pushed = count + 1;
}

void loop_end_inputs(void)
{
    loop.inputs_ended = true;
}

/* Set every cursor back by the lead-in. The ticks then compute the old codes again, from the old
 * readings and inputs, and so bring the node to where it was. */
static void rewind_cursors(void)
{
    const struct loop_settings *set = &loop.set;
    length_t newest = index_of(loop.newest_at, loop.line), back = set->delay + set->lead_in;
    loop.delayed_at = cursor_at(loop.line, (newest < back ? newest + set->line : newest) - back);
    if (!set->lead_in)
        return;
    length_t skipped = loop.lead_steps * set->nodes - set->lead_in;
    loop.nodes_left = set->nodes - skipped;
    loop.mask_at = cursor_at(loop.mask, skipped * (set->channels + (set->bias_level != 0)));
    loop.popped -= (loop.lead_steps - 1) * set->channels;
    loop.level = level_at(loop.popped - set->channels);
    loop.replaying = loop.lead_steps;
    loop.resting = loop.unborn;
}

static bool restart(void)
{
    count_t needed = loop.inputs_ended ? loop.set.channels : loop.set.prefill;
    if ((count_t)(loop.pushed - loop.popped) < needed) {
        if (loop.inputs_ended)
            halted = REASON_DONE;
        return false;
    }
    rewind_cursors();
    BOARD_ATOMIC { /* which also keeps the compiler from putting the rewind off */
        loop.driven = 0;
        halted = REASON_NONE;
    }
    board_start(loop.set.tick);
    return true;
}

bool loop_steer(void)
{
    if (loop.ticking) {
        if (!loop_finished())
            return false;
        board_park();
    }
    loop.ticking = halted == REASON_WAITING && restart();
    return !loop.ticking;
}

void loop_halt(uint8_t reason)
{
    BOARD_ATOMIC {
        if (!halted || halted == REASON_WAITING)
            halted = reason;
    }
}

void loop_abort(uint8_t reason)
{
    /* The last readings of a run that has used all its inputs can be lost too. */
    if (!halted || ((halted == REASON_DONE || halted == REASON_WAITING) && !loop_finished()))
        halted = reason;
    loop.driven = 0;
}

uint8_t loop_reason(void)
{
    return halted;
}

bool loop_finished(void)
{
    return halted && !(loop.driven & (2 * BEING_READ - 1));
}

count_t loop_unsent(void)
{
    return loop.stored - loop.taken;
}

#if BOARD_WIDE

/* For slots within one line's length of the oldest unsent one. */
static struct cursor cursor_of(uint32_t slot)
{
    int32_t length = (int32_t)loop.set.line;
    int32_t index = (int32_t)(index_of(loop.unsent_at, loop.line) + slot - loop.taken);
    index += index < 0 ? length : index >= length ? -length : 0;
    return cursor_at(loop.line, (length_t)index);
}

static void pack(uint8_t *bytes, struct cursor from, uint32_t count)
{
    for (uint32_t pairs = (count + 1) / 2; pairs; pairs--, bytes += 3) {
        uint32_t a = (uint16_t)read_next(&from);
        wrap(&from);
        uint32_t b = (uint16_t)read_next(&from);
        wrap(&from);
        bytes[0] = (uint8_t)(a >> 8);
        bytes[1] = (uint8_t)((a & 0xF0) | (b >> 4 & 0x0F));
        bytes[2] = (uint8_t)(b >> 8);
    }
}

uint32_t loop_stored(void)
{
    return loop.stored;
}

const int16_t *loop_readings(uint32_t slot, uint32_t *count)
{
    const int16_t *from = cursor_of(slot).at;
    uint32_t in = loop.stored - slot, in_one_piece = (uint32_t)(loop.line_end - from);
    if (*count > in)
        *count = in;
    if (*count > in_one_piece)
        *count = in_one_piece;
    return from;
}

void loop_skip(uint32_t count)
{
    loop.unsent_at = cursor_of(loop.taken + count);
    loop.taken += count;
}

uint8_t loop_take(uint8_t *bytes, uint8_t count)
{
    pack(bytes, loop.unsent_at, count);
    loop_skip(count);
    return count;
}

bool loop_recall(uint8_t *bytes, uint32_t slot, uint8_t count)
{
    if (loop.taken - slot < count || loop.taken - slot > loop.set.line)
        return false;
    pack(bytes, cursor_of(slot), count);
    bool whole;
    BOARD_ATOMIC { /* afterwards, since the ticks go on writing */
        whole = loop.stored - slot <= loop.set.line;
    }
    return whole;
}

#else

uint8_t loop_take(uint8_t *bytes, uint8_t count)
{
    if (loop.unsent_at.second) { /* a wait has split this pair */
        uint16_t reading = (uint16_t)read_next(&loop.unsent_at);
        wrap(&loop.unsent_at);
        bytes[0] = (uint8_t)(reading >> 8);
        bytes[1] = (uint8_t)reading;
        count = 1;
    } else {
        struct cursor from = {loop.unsent_at.at, count & 1};
        for (uint8_t pairs = count / 2; pairs; pairs--) {
            *bytes++ = *from.at++;
            *bytes++ = *from.at++;
            *bytes++ = *from.at++;
            wrap(&from);
        }
        if (from.second)
            memcpy(bytes, from.at, 2);
        loop.unsent_at = from;
    }
    loop.taken += count;
    return count;
}

#endif

static inline bool begin_step(void)
{
    count_t count = loop.popped;
    if (halted)
        return false;
    if ((count_t)(loop.pushed - count) < loop.set.channels) {
        halted = loop.inputs_ended ? REASON_DONE
                 : loop.lead_steps ? REASON_WAITING
                                   : REASON_UNDERRUN;
        return false;
    }
    loop.level = level_at(count);
    loop.popped = count + loop.set.channels;
    loop.nodes_left = loop.set.nodes;
    loop.mask_at = (struct cursor){.at = loop.mask};
    if (loop.lead_steps) {
        loop.resting -= loop.resting != 0;
        loop.replaying -= loop.replaying != 0;
        loop.unborn -= loop.unborn && !loop.replaying;
    }
    return true;
}

uint32_t loop_input_term(void)
{
    if (!loop.nodes_left && !begin_step())
        return 0;
    loop.nodes_left--;
    uint32_t sum = (uint32_t)board_multiply(read_next(&loop.mask_at), loop.level);
    if (loop.more_rows) {
        count_t end = loop.popped;
        for (count_t count = end - loop.set.channels + 1; count != end; count++)
            sum += (uint32_t)board_multiply(read_next(&loop.mask_at), level_at(count));
        if (loop.set.bias_level)
            sum += (uint32_t)board_multiply(read_next(&loop.mask_at), loop.set.bias_level);
    }
    return sum + (uint32_t)loop.set.offset;
}

uint16_t loop_code(uint32_t input_term)
{
    int16_t delayed = read_next(&loop.delayed_at);
    uint32_t sum = input_term + (uint32_t)board_multiply(delayed, loop.set.feedback);
    uint16_t code = (uint16_t)(sum >> 16) >> (FRACTION_BITS - 16); /* a negative sum is >= 8192 */
    uint8_t history = (uint8_t)(loop.driven << 1);
    wrap(&loop.delayed_at);
    if (halted || loop.resting) {
        code = SAFE_CODE;
    } else if (code < loop.set.lowest_code || code > loop.set.highest_code) {
        halted = REASON_RANGE;
        code = SAFE_CODE;
    } else if (!loop.replaying) {
        history |= 1;
    }
    loop.driven = history;
    return code;
}

void loop_store(int16_t reading)
{
    if (!(loop.driven & BEING_READ))
        return;
    count_t count = loop.stored;
    if ((count_t)(count - loop.taken) == (BOARD_WIDE ? loop.set.line : MIN_LINE)) {
        loop_abort(REASON_OVERFLOW);
        return;
    }
    write_next(&loop.newest_at, reading);
    wrap(&loop.newest_at);
    loop.stored = count + 1;
}
