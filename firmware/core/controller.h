/* The conversation with the host. */
#ifndef CONTROLLER_H
#define CONTROLLER_H

#include <stdbool.h>
#include <stdint.h>

/* Call once, with the DAC parked and before the first byte is received. */
void controller_boot(uint8_t reset_cause);

/* Do a piece of the pending work. False means that there is none until bytes come or go, the loop
 * has finished, or more readings are in. A fast board need not call it after every tick. */
bool controller_poll(void);

/* Call every 16 ms while the ticks stand still. A host that hears this pulse knows that no
 * bootloader is listening. */
void controller_pulse(void);

#endif
