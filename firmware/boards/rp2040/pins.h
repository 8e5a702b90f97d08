/* The pins of a board that works by itself. core/standalone.h declares what is done with them. */
#ifndef PINS_H
#define PINS_H

void pins_begin(void);

#endif
