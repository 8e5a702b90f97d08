/* An MCP3201 ADC and an MCP4921 DAC on the SPI bus. */
#ifndef CONVERTERS_H
#define CONVERTERS_H

#include <avr/io.h>
#include <stdint.h>

#define DAC_LATCH PB0  /* D8 */
#define ADC_SELECT PB1 /* D9 */
#define DAC_SELECT PB2 /* D10 */
#define MOSI PB3       /* D11 */
#define MISO PB4       /* D12 */
#define SCK PB5        /* D13 */

#define DAC_COMMAND 0x70u  /* buffered reference, gain 1, output on */
#define ADC_NULL_BIT 0x20u /* low from a live MCP3201; the pull-up on MISO makes it high otherwise */

static inline void converters_begin(void)
{
    PORTB = _BV(DAC_LATCH) | _BV(ADC_SELECT) | _BV(DAC_SELECT) | _BV(MISO);
    DDRB = _BV(DAC_LATCH) | _BV(ADC_SELECT) | _BV(DAC_SELECT) | _BV(MOSI) | _BV(SCK);
}

static inline uint8_t spi_finish(void)
{
    loop_until_bit_is_set(SPSR, SPIF);
    return SPDR;
}

/* Take the bus from code that was cut off in the middle of a transfer. */
static inline void spi_abandon(void)
{
    PORTB |= _BV(ADC_SELECT) | _BV(DAC_SELECT);
    __builtin_avr_delay_cycles(9 * 16); /* a byte at the ADC's clock, and a bit to spare */
    (void)SPSR; /* these two reads clear SPIF */
    (void)SPDR;
}

/* The MCP3201 allows 1.6 MHz, so it gets 1 MHz. The MCP4921 gets 8 MHz. */
static inline void adc_select(void)
{
    SPCR = _BV(SPE) | _BV(MSTR) | _BV(SPR0);
    SPSR = 0;
    PORTB &= ~_BV(ADC_SELECT);
}

/* The ADC sends two undriven bits, a null bit and 12 bits of result. */
static inline int16_t adc_finish(uint8_t high)
{
    uint8_t low = spi_finish();
    PORTB |= _BV(ADC_SELECT);
    return (int16_t)(((uint16_t)(high << 8 | low) << 3 & 0xFFF0u) ^ 0x8000u);
}

static inline void dac_load(uint16_t code)
{
    SPCR = _BV(SPE) | _BV(MSTR);
    SPSR = _BV(SPI2X);
    PORTB &= ~_BV(DAC_SELECT);
    SPDR = DAC_COMMAND | (uint8_t)(code >> 8);
    spi_finish();
    SPDR = (uint8_t)code;
    spi_finish();
    PORTB |= _BV(DAC_SELECT);
}

static inline void dac_latch(void)
{
    PORTB &= ~_BV(DAC_LATCH); /* two cycles, 125 ns; the MCP4921 needs 100 */
    PORTB |= _BV(DAC_LATCH);
}

/* The ADC holds its sample after two SPI clocks, 32 cycles. That ends one slot, and the DAC's
 * latch starts the next in the same cycle. */
static inline void sample_and_latch(void)
{
    __asm__ volatile("   out %[data], __zero_reg__\n"
                     "   ldi r24, 10              \n"
                     "1: dec r24                  \n"
                     "   brne 1b                  \n"
                     "   nop                      \n"
                     "   cbi %[port], %[latch]    \n"
                     "   sbi %[port], %[latch]    \n"
                     :
                     : [data] "I"(_SFR_IO_ADDR(SPDR)), [port] "I"(_SFR_IO_ADDR(PORTB)),
                       [latch] "I"(DAC_LATCH)
                     : "r24");
}

#endif
