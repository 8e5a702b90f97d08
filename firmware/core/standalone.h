/* A board that runs a stored model by itself. */
#ifndef STANDALONE_H
#define STANDALONE_H

#include <stdbool.h>
#include <stdint.h>

/* Call with the DAC parked, in place of controller_boot(). It returns only if the flash is blank. */
void standalone_run(const uint8_t *flash, uint32_t flash_bytes);

/* What it needs from the board, besides board.h. None but board_nap() waits. */

/* One pass of housekeeping. A board that misses it takes that for a hang. */
void board_serve(void);
/* Until readings are in or bytes have come, and for at most so long. */
void board_nap(uint32_t most_us);
uint32_t board_micros(void);

uint16_t board_sensor(uint32_t pin); /* one conversion, from 0 to 4095 */
void board_answer(uint16_t duty);    /* with 65535 for always high */
void board_valid(bool valid);
void board_led(bool lit);

/* Whether a program has the serial port open. */
bool board_heard(void);
/* Queue all of the bytes, or none if there is no room or no such program. */
bool board_print(const void *bytes, uint32_t count);
bool board_scan(char *byte);

#endif
