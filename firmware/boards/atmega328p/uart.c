#include "uart.h"

#include <avr/interrupt.h>

#include "board.h"

#define BAUD 1000000ul

static uint8_t *volatile receive_start, *volatile receive_end;
static const uint8_t *volatile send_at;
static volatile uint8_t send_left;

void uart_begin(void)
{
    UCSR0A = _BV(U2X0);
    UBRR0 = F_CPU / 8 / BAUD - 1;
    UCSR0C = _BV(UCSZ01) | _BV(UCSZ00);
    UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);
}

void uart_send_byte(void)
{
    uint8_t left = send_left;
    if (left && bit_is_set(UCSR0A, UDRE0)) {
        const uint8_t *at = send_at;
        UDR0 = *at++;
        send_at = at;
        send_left = left - 1;
    }
}

/* In C this takes 72 of the 160 cycles between two bytes, which a short tick cannot spare. Here it
 * takes 24: it changes no flag, and the Makefile keeps the compiler away from r2 to r7.
 * r2:r3 is the place in the ring, r7 the low byte of the ring's end, and r4 to r6 are scratch. */
ISR(USART_RX_vect, ISR_NAKED)
{
    __asm__ volatile("   movw r4, r30          \n"
                     "   movw r30, r2          \n"
                     "   lds r6, %[data]       \n"
                     "   st Z+, r6             \n"
                     "   cpse r30, r7          \n"
                     "   rjmp 1f               \n"
                     "   lds r6, %[end] + 1    \n"
                     "   cpse r31, r6          \n"
                     "   rjmp 1f               \n"
                     "   lds r30, %[start]     \n"
                     "   lds r31, %[start] + 1 \n"
                     "1: movw r2, r30          \n"
                     "   movw r30, r4          \n"
                     "   sbi %[flags], 0       \n"
                     "   reti                  \n"
                     :
                     : [data] "n"(_SFR_MEM_ADDR(UDR0)), [flags] "I"(_SFR_IO_ADDR(GPIOR0)),
                       [start] "i"(&receive_start), [end] "i"(&receive_end));
}

void board_receive(uint8_t *ring, uint8_t *ring_end)
{
    BOARD_ATOMIC {
        receive_start = ring;
        receive_end = ring_end;
        __asm__ volatile("movw r2, %0\n mov r7, %A1" : : "r"(ring), "r"(ring_end));
    }
}

const uint8_t *board_received_to(const uint8_t *unparsed)
{
    (void)unparsed;
    const uint8_t *at;
    __asm__ volatile("movw %0, r2" : "=r"(at) : : "memory");
    return at;
}

void board_send(const uint8_t *bytes, uint8_t count)
{
    send_at = bytes;
    send_left = count;
}

bool board_sending(void)
{
    return send_left;
}
