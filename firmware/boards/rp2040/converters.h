/* An AD7476A ADC and an AD5541A DAC, each on a bus of its own.
 *
 * In a run, one PWM slice drops the ADC's CS and the DAC's LDAC in the same cycle. That ends one
 * slot and starts the next, however late the tick's interrupt is.
 */
#ifndef CONVERTERS_H
#define CONVERTERS_H

#include "board_traits.h"
#include "hardware/gpio.h"
#include "hardware/pwm.h"
#include "hardware/spi.h"

enum {
    DAC_CLOCK = 10,
    DAC_DATA = 11,
    DAC_SELECT = 13,
    ADC_DATA = 16,
    ADC_CLOCK = 18,
    ADC_SELECT = 20,
    DAC_LATCH = 21,
    /* While this is low, as it is in a reset, a switch gives the node 0 V. The DAC would give it
     * its last code, or the lowest one after power-up. */
    DRIVE_ENABLE = 22,
};

#define SLOT_SLICE 2u
#define BIT_CYCLES 8u /* 15.6 MHz. The AD7476A allows 20, and the AD5541A 50. */
/* Sixteen bits, one each for CS to fall and to rise, and one for the SPI block to start. */
#define WORD_CYCLES (19u * BIT_CYCLES)
#define PULSE_CYCLES 16u /* 128 ns: LDAC low, or CS high. The ADC needs 50 ns of quiet. */
/* A live AD7476A starts with four zeros. Without it, the pull-up makes them ones. */
#define ADC_LEADING_BITS 0xF000u

static inline void adc_ask(void)
{
    spi0_hw->dr = 0;
}

static inline uint16_t adc_answer(void)
{
    while (!(spi0_hw->sr & SPI_SSPSR_RNE_BITS)) {}
    return (uint16_t)spi0_hw->dr;
}

static inline int16_t adc_reading(uint16_t word)
{
    return (int16_t)(word << 4 ^ 0x8000u);
}

/* The SPI block drives the DAC's CS itself. */
static inline void dac_load(uint16_t code)
{
    spi1_hw->dr = (uint32_t)code << 4;
}

static inline void converters_settle(void)
{
    while ((spi0_hw->sr | spi1_hw->sr) & SPI_SSPSR_BSY_BITS) {}
    busy_wait_at_least_cycles(2 * BIT_CYCLES);
}

/* These two are for use between runs. */

static inline void dac_set(uint16_t code)
{
    dac_load(code);
    converters_settle();
    gpio_put(DAC_LATCH, 0);
    busy_wait_at_least_cycles(PULSE_CYCLES);
    gpio_put(DAC_LATCH, 1);
}

static inline uint16_t adc_convert(void)
{
    gpio_put(ADC_SELECT, 0);
    adc_ask();
    uint16_t word = adc_answer();
    converters_settle();
    gpio_put(ADC_SELECT, 1);
    busy_wait_at_least_cycles(PULSE_CYCLES);
    return word;
}

static inline void slots_start(uint32_t tick_cycles)
{
    uint32_t shift = board_tick_shift(tick_cycles);
    uint32_t counts = tick_cycles >> shift, pulse = PULSE_CYCLES >> shift;
    pwm_config config = pwm_get_default_config();
    pwm_config_set_clkdiv_int(&config, 1u << shift);
    pwm_config_set_wrap(&config, (uint16_t)(counts - 1));
    pwm_config_set_output_polarity(&config, true, true); /* low from the wrap to the level */
    pwm_init(SLOT_SLICE, &config, false);
    pwm_set_both_levels(SLOT_SLICE, (uint16_t)(counts - pulse), (uint16_t)pulse);
    /* An edge from this changeover is harmless: it latches the safe code again. */
    gpio_set_function(ADC_SELECT, GPIO_FUNC_PWM);
    gpio_set_function(DAC_LATCH, GPIO_FUNC_PWM);
}

/* A word may be on its way, so LDAC goes back to the processor first, and CS once it is through. */
static inline void slots_stop(void)
{
    gpio_set_function(DAC_LATCH, GPIO_FUNC_SIO);
    pwm_set_enabled(SLOT_SLICE, false);
    converters_settle();
    gpio_set_function(ADC_SELECT, GPIO_FUNC_SIO);
    while (spi0_hw->sr & SPI_SSPSR_RNE_BITS)
        (void)spi0_hw->dr;
}

static inline void converters_begin(void)
{
    const uint32_t idle_high = 1u << ADC_SELECT | 1u << DAC_LATCH;
    gpio_init_mask(idle_high | 1u << DRIVE_ENABLE);
    gpio_set_mask(idle_high);
    gpio_set_dir_out_masked(idle_high | 1u << DRIVE_ENABLE);

    /* The ADC's bit is valid up to 40 ns after a falling edge, so it is read on the next one. */
    spi_init(spi0, BOARD_CLOCK_HZ / BIT_CYCLES);
    spi_set_format(spi0, 16, SPI_CPOL_1, SPI_CPHA_0, SPI_MSB_FIRST);
    spi_init(spi1, BOARD_CLOCK_HZ / BIT_CYCLES);
    spi_set_format(spi1, 16, SPI_CPOL_0, SPI_CPHA_0, SPI_MSB_FIRST);
    gpio_pull_up(ADC_DATA);
    gpio_set_function_masked(
        1u << DAC_CLOCK | 1u << DAC_DATA | 1u << DAC_SELECT | 1u << ADC_DATA | 1u << ADC_CLOCK,
        GPIO_FUNC_SPI);
}

#endif
