#include "signals.h"

#include <string.h>

#include "board.h"
#include "standalone.h"
#include "text.h"

#ifdef BOARD_MODEL

#define GREETING "# mgrc: this board runs a deployed model.\n" /* the host knows it by this */
#define BLINK_US 200000u
#define LONGEST_NAME 200u

static const struct model *model;
static char line[24 + LONGEST_NAME + MAX_OUTPUTS * TEXT_NUMBER_BYTES];
static uint64_t dropped;
static bool heard;

void signals_begin(const struct model *stored)
{
    model = stored;
}

/* A host that does not read loses whole lines, and is told so when it reads again. */
static void print(const char *text, const char *end)
{
    if (dropped) {
        char note[64], *at = text_whole(text_words(note, "# "), dropped);
        at = text_words(at, " lines were not read in time.\n");
        dropped *= !board_print(note, (uint32_t)(at - note));
    }
    if (dropped || !board_print(text, (uint32_t)(end - text)))
        dropped += heard;
}

void signals_greet(void)
{
    const char *heading = model ? model_part(model, model->texts_at) : "";
    print(line, text_words(text_words(line, GREETING), heading));
}

void signals_serve(void)
{
    board_serve();
    if (heard != board_heard()) {
        heard = !heard;
        dropped = 0;
        signals_greet();
    }
}

void signals_remark(const char *words, uint64_t number, const char *more)
{
    char *at = text_words(text_words(line, "# "), words);
    if (more)
        at = text_words(text_whole(at, number), more);
    print(line, text_words(at, "\n"));
}

static uint32_t decide(const double *answers)
{
    const stored_double *weight = model_part(model, model->classes_at);
    uint32_t outputs = readout_outputs(), winner = 0;
    double best = 0;
    for (uint32_t class = 0; class < model->classes; class++, weight += outputs + 1) {
        double score = weight[outputs];
        for (uint32_t k = 0; k < outputs; k++)
            if (weight[k] != 0)
                score += weight[k] * answers[k];
        if (!class || score > best) {
            best = score;
            winner = class;
        }
    }
    return winner;
}

static const char *name_of(uint32_t class)
{
    const char *text = model_part(model, model->texts_at);
    for (class++; class; class--)
        text += strlen(text) + 1;
    return text;
}

void signals_answer(uint64_t number, const double *answers)
{
    uint32_t class = answers ? decide(answers) : 0;
    if (answers) {
        double shown = model->classes ? class : answers[model->pwm_output];
        double duty = (shown * model->pwm_line[0] + model->pwm_line[1]) * 65536;
        board_answer(duty > 65535 ? 65535 : duty > 0 ? (uint16_t)duty : 0);
        board_valid(true);
        board_led(true);
    }
    if (!heard)
        return;
    char *at = text_whole(line, number);
    if (model->classes)
        at = text_words(text_words(at, ","), answers ? name_of(class) : "");
    for (uint32_t k = 0; k < readout_outputs(); k++) {
        *at++ = ',';
        at = answers ? text_number(at, answers[k], model->decimals[k]) : text_words(at, "nan");
    }
    print(line, text_words(at, "\n"));
}

void signals_fail(enum fault fault, const char *cause)
{
    board_park();
    board_valid(false);
    board_answer(0);
    for (uint32_t beat = 0;; beat = (beat + 1) % (2 * fault + 4)) {
        board_led(beat < 2u * fault && !(beat & 1));
        if (!beat) {
            char *at = text_words(text_words(line, "# fault: "), cause);
            print(line, text_words(at, " The output is parked.\n"));
        }
        for (uint32_t began = board_micros(); board_micros() - began < BLINK_US;) {
            signals_serve();
            char byte;
            if (!board_scan(&byte))
                board_nap(BLINK_US);
            else if (!byte)
                signals_greet();
        }
    }
}

#endif
