/* The serial port on the chip's own USB. Nothing here waits for the host. */
#ifndef USB_H
#define USB_H

#include <stdbool.h>

void usb_begin(void);
/* Handle what the host has done, and send what has been written. */
void usb_poll(void);
/* Nothing is queued or on its way. */
bool usb_idle(void);

#endif
