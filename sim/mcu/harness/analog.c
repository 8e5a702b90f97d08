/* simavr's SPI takes 100 us a byte whatever the clock, so the bus is modelled here. The node is
 * T dy/dt = -y + response[DAC code], in ADC codes, solved exactly between the DAC's changes. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "harness.h"

enum { DDRB = 0x24, PORTB = 0x25, SPCR = 0x4C, SPSR = 0x4D, SPDR = 0x4E };
enum { DAC_LATCH = 1, ADC_SELECT = 2, DAC_SELECT = 4, ALL_LINES = 7 };
enum { SPI2X = 0x01, SPIF = 0x80, MASTER_MODE_0 = 0x50, SPCR_MODE_BITS = 0x7C };

#define CODES 4096
#define ADC_MAX_CLOCK_HZ 1600000
#define NEVER UINT64_MAX

static struct analog_options rig;
static double response[CODES], adc_error[CODES];
static double output, target;
static avr_cycle_count_t solved_to, sample_at = NEVER, shifted_at = NEVER;
static uint8_t lines = ALL_LINES, adc_bytes, dac_bytes;
static uint16_t adc_word, dac_word, dac_input = CODES / 2;
static bool finished, finish_seen; /* SPIF, and whether SPSR has been read with it set */

static void solve_to(avr_cycle_count_t cycle)
{
    static avr_cycle_count_t span;
    static double decay = 1;
    if (cycle == solved_to)
        return;
    if (cycle - solved_to != span) {
        span = cycle - solved_to;
        decay = exp(-(double)span / CLOCK_HZ / rig.time_constant_s);
    }
    output = target + (output - target) * decay;
    solved_to = cycle;
}

static uint16_t nearest(double codes)
{
    return codes < 0 ? 0 : codes > CODES - 1 ? CODES - 1 : (uint16_t)(codes + 0.5);
}

static double gaussian(void)
{
    return sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48());
}

/* The MCP3201 sends two undriven bits, a null bit, B11 to B0, and B1 again. */
static void sample_if_due(void)
{
    if (sample_at > avr->cycle)
        return;
    solve_to(sample_at);
    sample_at = NEVER;
    double codes = CODES / 2 + output + rig.offset_codes;
    if (rig.noise_codes)
        codes += rig.noise_codes * gaussian();
    uint16_t code = nearest(codes + adc_error[nearest(codes)]);
    adc_word = 0xC000 | code << 1 | (code >> 1 & 1);
}

static void write_port(avr_t *chip, avr_io_addr_t address, uint8_t value, void *unused)
{
    chip->data[address] = value;
    uint8_t now = (chip->data[PORTB] | ~chip->data[DDRB]) & ALL_LINES; /* pulled up */
    uint8_t fell = lines & ~now, rose = now & ~lines;
    lines = now;
    if (fell & ADC_SELECT)
        adc_bytes = 0;
    if (fell & DAC_SELECT)
        dac_bytes = 0;
    /* The MCP4921 takes a word of 16 clocks, which here must ask for gain 1 and output on. */
    if (rose & DAC_SELECT && dac_bytes == 2 && (dac_word & 0xB000) == 0x3000)
        dac_input = dac_word % CODES;
    if (fell & DAC_LATCH) {
        sample_if_due();
        solve_to(chip->cycle);
        target = response[dac_input];
        on_latch(dac_input);
    }
}

static void finish_if_due(void)
{
    if (shifted_at > avr->cycle)
        return;
    shifted_at = NEVER;
    finished = true;
}

/* SPIF is cleared by reading SPSR while it is set, and then touching SPDR. */
static void touch_data(void)
{
    finish_if_due();
    if (finish_seen)
        finished = finish_seen = false;
}

static void write_data(avr_t *chip, avr_io_addr_t address, uint8_t value, void *unused)
{
    static const unsigned dividers[] = {4, 16, 64, 128};
    touch_data();
    bool collision = shifted_at != NEVER;
    if (collision || (chip->data[SPCR] & SPCR_MODE_BITS) != MASTER_MODE_0)
        return;
    unsigned divider = dividers[chip->data[SPCR] & 3] >> (chip->data[SPSR] & SPI2X);
    shifted_at = chip->cycle + 8 * divider + 1;
    if (!(lines & DAC_SELECT)) {
        dac_word = dac_word << 8 | value;
        dac_bytes++;
    }
    if (!(lines & ADC_SELECT) && !adc_bytes++) {
        adc_word = 0xFFFF;
        if (!rig.adc_missing && CLOCK_HZ / divider <= ADC_MAX_CLOCK_HZ)
            sample_at = chip->cycle + 2 * divider; /* the second falling edge */
        on_tick();
    }
}

static uint8_t read_data(avr_t *chip, avr_io_addr_t address, void *unused)
{
    sample_if_due();
    touch_data();
    if (lines & ADC_SELECT)
        return 0xFF;
    return adc_bytes == 1 ? adc_word >> 8 : adc_word & 0xFF;
}

static uint8_t read_status(avr_t *chip, avr_io_addr_t address, void *unused)
{
    finish_if_due();
    finish_seen = finished;
    return (chip->data[SPSR] & SPI2X) | (finished ? SPIF : 0);
}

void analog_attach(struct analog_options options)
{
    rig = options;
    FILE *file = fopen(rig.tables, "rb");
    if (!file || !fread(response, sizeof response, 1, file) ||
        !fread(adc_error, sizeof adc_error, 1, file)) {
        fprintf(stderr, "harness: could not read %s\n", rig.tables);
        exit(2);
    }
    fclose(file);
    take_register(PORTB, NULL, write_port);
    take_register(DDRB, NULL, write_port);
    take_register(SPDR, read_data, write_data);
    take_register(SPSR, read_status, NULL);
}

void analog_lose_node(void)
{
    for (int code = 0; code < CODES; code++)
        response[code] = 0;
}

/* The DAC has no reset line: it holds its code while the processor restarts. */
void analog_reset(void)
{
    lines = ALL_LINES;
    shifted_at = sample_at = NEVER;
    finished = finish_seen = false;
}
