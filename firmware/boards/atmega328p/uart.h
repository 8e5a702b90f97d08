/* The line to the host. uart.c also defines the sending and receiving of board.h. */
#ifndef UART_H
#define UART_H

#include <avr/io.h>

#define WORK_PENDING _BV(0) /* in GPIOR0, which an interrupt can set in one instruction */

void uart_begin(void);

/* Pass on a byte of board_send(), if one is left and the UART has room. */
void uart_send_byte(void);

#endif
