/* All that a board on its own gives out: lines of text, the answer's pins and the LED. */
#ifndef SIGNALS_H
#define SIGNALS_H

#include "model.h"

/* The LED blinks so many times, and then pauses. */
enum fault { FAULT_MODEL = 2, FAULT_DEAD, FAULT_DRIFTED, FAULT_LIMIT, FAULT_BOARD };

/* Call once the model is known to be whole. */
void signals_begin(const struct model *model);
/* Serve the board, and greet a program that opens the port. */
void signals_serve(void);
void signals_greet(void);
/* One line: the words, then the number and more words if there are any. */
void signals_remark(const char *words, uint64_t number, const char *more);
/* `answers` is NULL while there are none yet. */
void signals_answer(uint64_t number, const double *answers);
/* Park, and from then on only say why. */
__attribute__((noreturn)) void signals_fail(enum fault fault, const char *cause);

#endif
