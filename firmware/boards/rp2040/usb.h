/* The serial port on the chip's own USB. Nothing here waits for the host. */
#ifndef USB_H
#define USB_H

#include <stdbool.h>
#include <stddef.h>

void usb_begin(void);
/* Handle what the host has done, and send what has been written. */
void usb_poll(void);
/* A program has the port open. */
bool usb_connected(void);
/* Queue all of the bytes, or none if there is no room or no host. Returns how many. */
size_t usb_write(const void *bytes, size_t count);
/* Nothing is queued or on its way. */
bool usb_idle(void);
size_t usb_read(void *bytes, size_t most);

#endif
