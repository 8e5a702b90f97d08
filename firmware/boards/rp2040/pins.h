/* The pins of a board that works by itself: sensors in, and the answer and two signals out. */
#ifndef PINS_H
#define PINS_H

#include <stdbool.h>
#include <stdint.h>

void pins_begin(void);
/* One conversion of GP26, GP27 or GP28: 0 to 4095 for 0 to 3.3 V. */
uint16_t board_sensor(uint8_t channel);
/* The share of the time that GP14 is high, with 65535 for all of it. */
void board_answer(uint16_t duty);
void board_valid(bool valid);
void board_led(bool lit);
uint32_t board_micros(void);

#endif
