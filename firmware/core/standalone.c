#include "standalone.h"

#include <stddef.h>

#include "image.h"
#include "loop.h"
#include "protocol.h"
#include "signals.h"
#include "text.h"

#ifdef BOARD_MODEL

#define UNANSWERED 32u  /* steps that may be on their way through the loop */
#define CONVERSIONS 8u  /* in a sample of a pin; the chip's own ADC is noisy */
#define LATE_US 20000u  /* for a sample, beyond its period */
#define NOISE_SWING 24u /* in ADC codes: a step that swings by no more may be only noise */
#define DEAD_STEPS 16u
#define CLIP_STEPS 100u
#define MANY_OUTSIDE 5u /* of a hundred samples */
#define FOREVER_US 1000000u

static const struct model *model;
static const struct samples_table *samples;
static uint32_t nodes, inputs;
static uint64_t pushed, followed; /* steps, with those of the probe */
static uint64_t taken, answered;  /* samples, and lines of answers */
static struct {
    bool lively;
    double sample[MAX_SAMPLE_CHANNELS];
} unanswered[UNANSWERED];

static bool probing = true;
static double answers[MAX_OUTPUTS];
static uint32_t least_swing = UINT32_MAX, most_swing, dead_steps, clipped;

/* The probe shows how far a healthy node swings in a lively step. */
static void watch_node(bool lively)
{
    int32_t low = INT16_MAX, high = INT16_MIN;
    for (uint32_t left = nodes, count; left; left -= count) {
        count = left;
        const int16_t *at = loop_readings(readout_slots() - left, &count);
        for (const int16_t *end = at + count; at < end; at++) {
            low = *at < low ? *at : low;
            high = *at > high ? *at : high;
            clipped += (uint16_t)(*at - 0x7FF0) <= 0x10; /* the highest code, or the lowest */
        }
    }
    loop_skip(nodes);
    uint32_t swing = (uint32_t)(high - low) / 16;
    if (probing) {
        least_swing = lively && swing < least_swing ? swing : least_swing;
        most_swing = followed && swing > most_swing ? swing : most_swing;
    } else if (swing > NOISE_SWING || swing >= least_swing / 4) {
        dead_steps = 0;
    } else if (lively && least_swing != UINT32_MAX && ++dead_steps == DEAD_STEPS) {
        signals_fail(FAULT_DEAD, "The node has stopped answering. Check its supply and wires.");
    }
    if ((uint32_t)(followed + 1) % CLIP_STEPS == 0) {
        if (clipped > nodes * CLIP_STEPS / 100 && !probing)
            signals_remark("Over 1% of the readings before answer ", answered + 1, " were clipped.");
        clipped = 0;
    }
}

static void finish_step(bool has_answer)
{
    const double *sample = unanswered[followed % UNANSWERED].sample;
    watch_node(unanswered[followed % UNANSWERED].lively);
    followed++;
    if (has_answer)
        readout_answers(answers);
    if (probing || (model->by_cases && !has_answer))
        return;
    for (uint32_t k = 0; model->by_changes && k < samples->channels; k++)
        answers[k] += sample[k];
    signals_answer(++answered, has_answer ? answers : NULL);
}

/* Do what is pending, or else wait for at most so long. */
static void serve(uint32_t most_us)
{
    signals_serve();
    uint8_t reason = loop_steer() ? loop_reason() : REASON_NONE;
    if (reason == REASON_RANGE)
        signals_fail(FAULT_LIMIT, "The drive would have passed the bench's limits.");
    if (reason == REASON_NO_ADC)
        signals_fail(FAULT_BOARD, "The node's ADC does not answer. Check its supply and wires.");
    if (reason && reason != REASON_WAITING)
        signals_fail(FAULT_BOARD, "The board missed a slot. Train with a larger theta.");
    enum readout_event event = readout_follow();
    if (event == READOUT_STEP || event == READOUT_ANSWER)
        finish_step(event == READOUT_ANSWER);
    else if (event == READOUT_WAITS && most_us)
        board_nap(most_us);
}

static void drain(void)
{
    while (followed != pushed)
        serve(FOREVER_US);
}

static void push(const int16_t *levels, const double *sample)
{
    while (pushed - followed == UNANSWERED || loop_room() < inputs)
        serve(FOREVER_US);
    if (model->most_steps && pushed == model->most_steps) {
        drain();
        signals_fail(FAULT_LIMIT, "The drive has lasted for max_duration_s.");
    }
    uint32_t largest = 0;
    for (uint32_t k = 0; k < inputs; k++) {
        uint32_t size = (uint32_t)(levels[k] < 0 ? -levels[k] : levels[k]);
        largest = size > largest ? size : largest;
        loop_push_input(levels[k]);
    }
    for (uint32_t k = 0; sample && k < samples->channels; k++)
        unanswered[pushed % UNANSWERED].sample[k] = sample[k];
    unanswered[pushed % UNANSWERED].lively =
        model->lively_low <= largest && largest <= model->lively_high;
    pushed++;
    serve(0);
}

static void load(uint32_t flash_bytes)
{
    const char *damaged = "The stored model is damaged. Copy its UF2 to the board again.";
    if (model->magic != MODEL_MAGIC || model->bytes > flash_bytes)
        signals_fail(FAULT_MODEL, damaged);
    if (model->version != MODEL_VERSION)
        signals_fail(FAULT_MODEL, "The stored model is for another firmware. Deploy it again.");
    uint32_t crc = UINT32_MAX;
    for (uint32_t at = offsetof(struct model, image_at); at < model->bytes; at++) {
        crc ^= ((const uint8_t *)model)[at];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (0xEDB88320u & -(crc & 1));
        if (at % 1024 == 0)
            board_serve();
    }
    const uint8_t *registers = model_part(model, model->image_at);
    if (model->bytes < sizeof *model || ~crc != model->checksum || !image_begin(registers) ||
        !image_fill(0, registers + REGISTER_BYTES, image.body_bytes))
        signals_fail(FAULT_MODEL, damaged);
    nodes = loop_settings()->nodes;
    inputs = loop_settings()->channels;
    uint32_t used = readout_prepare(image.readout, image.readout_bytes, nodes);
    samples = samples_prepare(image.readout + used, image.readout_bytes - used, inputs);
    if (!used || !samples)
        signals_fail(FAULT_MODEL, damaged);
    signals_begin(model);
}

/* Play the start of the training input, and compare the answers with those of the training. */
static void probe(void)
{
    const struct probe_row *row = model_part(model, model->probe_at);
    double squares = 0;
    for (uint32_t left = model->probe_rows; left; left--) {
        const int16_t *levels = (const int16_t *)(row->answers + readout_outputs());
        uint32_t steps = row->skip + row->steps;
        readout_once(row->skip, row->steps);
        for (uint32_t step = 0; step < steps; step++)
            push(levels + step * inputs, NULL);
        drain();
        for (uint32_t k = 0; k < readout_outputs(); k++)
            squares += (answers[k] - row->answers[k]) * (answers[k] - row->answers[k]);
        row = (const struct probe_row *)(levels + (steps * inputs + 1) / 2 * 2);
    }
    if (!(squares <= model->probe_squares) && most_swing <= NOISE_SWING)
        signals_fail(FAULT_DEAD, "The node does not answer. Check its supply and wires.");
    if (!(squares <= model->probe_squares))
        signals_fail(FAULT_DRIFTED, "The node does not answer as it did in training. Let it warm "
                                    "up and restart the board, or run mgrc refresh and deploy that.");
    probing = false;
    signals_remark("The node answers as it did in training.", 0, NULL);
}

static bool play(const double *sample, const double *changed)
{
    int16_t levels[MAX_CHANNELS];
    if (!taken && !model->rest)
        samples_fill(changed);
    bool inside = samples_levels(changed, levels);
    push(levels, sample);
    return inside;
}

static void take(const double *sample)
{
    static double previous[MAX_SAMPLE_CHANNELS];
    static uint32_t counted, outside;
    double changed[MAX_SAMPLE_CHANNELS];
    bool strange = false;
    for (uint32_t k = 0; k < samples->channels; k++) {
        changed[k] = !model->by_changes ? sample[k] : taken ? sample[k] - previous[k] : 0;
        previous[k] = sample[k];
        strange |= changed[k] < model->trained[k][0] || changed[k] > model->trained[k][1];
    }
    if (!play(sample, changed))
        signals_remark("Sample ", taken + 1, " is out of range, and was held at the edge.");
    taken++;
    outside += strange;
    if (++counted == 100) {
        if (outside >= MANY_OUTSIDE)
            signals_remark("Of the hundred up to sample ", taken,
                           ", some lie outside the trained range, where the readout may not hold.");
        counted = outside = 0;
    }
}

static void read_pins(void)
{
    uint32_t then = board_micros();
    for (uint64_t now = 0, due = 0;;) {
        uint32_t passed = board_micros() - then;
        then += passed;
        now += passed;
        if (now < due) {
            char byte;
            if (board_scan(&byte) && !byte)
                signals_greet();
            serve(due - now < FOREVER_US ? (uint32_t)(due - now) : FOREVER_US);
            continue;
        }
        if (now - due > LATE_US && (double)(now - due) > model->period_us)
            signals_fail(FAULT_BOARD, "The board cannot keep up. Deploy with a lower rate.");
        double sample[SENSOR_PINS];
        for (uint32_t pin = 0; pin < samples->channels; pin++) {
            uint32_t sum = 0;
            for (uint32_t k = 0; k < CONVERSIONS; k++)
                sum += board_sensor(pin);
            sample[pin] = sum * (1.0 / CONVERSIONS) * model->pin_lines[pin][0];
            sample[pin] += model->pin_lines[pin][1];
        }
        take(sample);
        due = (uint64_t)((double)taken * model->period_us);
    }
}

/* Each case starts from rest, which is played before its first line comes. */
static void rest(void)
{
    double idle[MAX_SAMPLE_CHANNELS];
    for (uint32_t k = 0; k < samples->channels; k++)
        idle[k] = model->idle[k];
    readout_restart(model->rest + model->washout);
    for (uint32_t step = 0; step < model->rest; step++)
        play(idle, idle);
}

static void read_lines(void)
{
    static struct text_reader reader;
    for (bool heard = false;;) {
        char byte;
        double sample[MAX_SAMPLE_CHANNELS];
        if (!board_scan(&byte)) {
            if (heard && !board_heard()) /* a program has gone, perhaps in the middle of a line */
                reader = (struct text_reader){0};
            heard = board_heard();
            serve(FOREVER_US);
            continue;
        }
        enum text_line line = text_feed(&reader, byte, sample, samples->channels);
        if (line == TEXT_NUMBERS) {
            take(sample);
        } else if (line == TEXT_BAD) {
            signals_remark("Line ", reader.lines, " is not a number for each input, and is left out.");
        } else if (line == TEXT_BINARY) {
            signals_greet();
        } else if (line == TEXT_BLANK && model->by_cases == CASES_END_AT_BLANKS) {
            drain();
            if (readout_answers(answers)) {
                signals_answer(++answered, answers);
                rest();
            }
        }
        if (line != TEXT_PARTIAL || reader.filled % 64 == 0 || reader.filled > TEXT_LINE_BYTES)
            serve(0);
    }
}

void standalone_run(const uint8_t *flash, uint32_t flash_bytes)
{
    model = (const struct model *)flash;
    if (model->magic == model->version && (!model->magic || model->magic == UINT32_MAX))
        return;
    load(flash_bytes);
    probe();
    rest();
    if (model->period_us > 0)
        read_pins();
    else
        read_lines();
}

#endif
