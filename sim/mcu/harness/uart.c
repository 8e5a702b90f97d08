/* simavr's UART buffers 64 received bytes and sends too slowly. The real one has a two-byte FIFO
 * behind its receiver, and one byte of buffer ahead of its transmitter. The firmware polls that
 * one, so only reception interrupts. */
#include "harness.h"

enum { UCSR0A = 0xC0, UCSR0B = 0xC1, UBRR0L = 0xC4, UBRR0H = 0xC5, UDR0 = 0xC6 };
enum { U2X = 0x02, UDRE = 0x20, RXC = 0x80, TXEN = 0x08, RXEN = 0x10 };

#define BIT_CYCLES 16 /* 1 Mbaud */
#define BYTE_CYCLES (10 * BIT_CYCLES)

static avr_int_vector_t received = {.vector = 18, .enable = AVR_IO_REGBIT(UCSR0B, 7)};
static uint8_t fifo[2], fifo_count, to_send[2], send_count;
static int arriving = -1;
static avr_cycle_count_t jammed_until;

static bool is_set_up(uint8_t enable)
{
    unsigned divisor = (avr->data[UBRR0H] << 8 | avr->data[UBRR0L]) + 1;
    unsigned bit_cycles = divisor * (avr->data[UCSR0A] & U2X ? 8 : 16);
    return avr->data[UCSR0B] & enable && bit_cycles == BIT_CYCLES;
}

/* The interrupt is a level, which simavr only knows as edges. */
static void update_interrupt(void)
{
    bool active = fifo_count && avr_regbit_get(avr, received.enable);
    if (active && !received.pending)
        avr_raise_interrupt(avr, &received);
    else if (!active && received.pending)
        avr_clear_interrupt(avr, &received);
}

static avr_cycle_count_t byte_arrived(avr_t *chip, avr_cycle_count_t when, void *unused)
{
    if (is_set_up(RXEN)) {
        if (fifo_count < sizeof fifo)
            fifo[fifo_count++] = arriving;
        else
            report("uart-overrun", arriving);
        update_interrupt();
    }
    arriving = cable_take();
    return arriving < 0 ? 0 : when + BYTE_CYCLES;
}

static avr_cycle_count_t byte_left(avr_t *chip, avr_cycle_count_t when, void *unused)
{
    if (when < jammed_until)
        return jammed_until;
    cable_give(to_send[0]);
    to_send[0] = to_send[1];
    send_count--;
    return send_count ? when + BYTE_CYCLES : 0;
}

static uint8_t read_data(avr_t *chip, avr_io_addr_t address, void *unused)
{
    uint8_t byte = fifo[0];
    fifo[0] = fifo[1];
    fifo_count -= fifo_count > 0;
    update_interrupt();
    return byte;
}

static void write_data(avr_t *chip, avr_io_addr_t address, uint8_t value, void *unused)
{
    if (is_set_up(TXEN) && send_count < 2) {
        to_send[send_count++] = value;
        if (send_count == 1)
            avr_cycle_timer_register(chip, BYTE_CYCLES, byte_left, NULL);
    }
}

static uint8_t read_status(avr_t *chip, avr_io_addr_t address, void *unused)
{
    return (chip->data[UCSR0A] & U2X) | (fifo_count ? RXC : 0) | (send_count < 2 ? UDRE : 0);
}

static void write_control(avr_t *chip, avr_io_addr_t address, uint8_t value, void *unused)
{
    chip->data[UCSR0B] = value;
    update_interrupt();
}

void uart_attach(void)
{
    avr_register_vector(avr, &received);
    take_register(UDR0, read_data, write_data);
    take_register(UCSR0A, read_status, NULL);
    take_register(UCSR0B, NULL, write_control);
    take_register(UBRR0L, NULL, NULL);
}

/* simavr has dropped its timers by now. */
void uart_reset(void)
{
    fifo_count = send_count = avr->data[UCSR0B] = 0;
    arriving = -1;
}

void uart_wake(void)
{
    if (arriving < 0 && (arriving = cable_take()) >= 0)
        avr_cycle_timer_register(avr, BYTE_CYCLES, byte_arrived, NULL);
}

bool uart_busy(void)
{
    return arriving >= 0 || send_count;
}

void uart_jam(avr_cycle_count_t cycles)
{
    jammed_until = avr->cycle + cycles;
}
