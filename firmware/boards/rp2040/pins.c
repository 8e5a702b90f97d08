#include "pins.h"

#include "hardware/adc.h"
#include "hardware/gpio.h"
#include "hardware/pwm.h"
#include "hardware/timer.h"
#include "standalone.h"

enum { ANSWER = 14, VALID = 15, LED = PICO_DEFAULT_LED_PIN, FIRST_SENSOR = 26, SENSORS = 3 };

#define ANSWER_LEVELS 4096u /* a period of 33 us, which a small filter smooths */

void pins_begin(void)
{
    gpio_init_mask(1u << VALID | 1u << LED);
    gpio_set_dir_out_masked(1u << VALID | 1u << LED);
    adc_init();
    for (uint pin = FIRST_SENSOR; pin < FIRST_SENSOR + SENSORS; pin++)
        adc_gpio_init(pin);
}

uint16_t board_sensor(uint32_t pin)
{
    adc_select_input(pin);
    return adc_read();
}

/* The pin stays quiet until there is an answer to give. */
void board_answer(uint16_t duty)
{
    if (gpio_get_function(ANSWER) != GPIO_FUNC_PWM) {
        pwm_config config = pwm_get_default_config();
        pwm_config_set_wrap(&config, ANSWER_LEVELS - 1);
        pwm_init(pwm_gpio_to_slice_num(ANSWER), &config, true);
        gpio_set_function(ANSWER, GPIO_FUNC_PWM);
    }
    pwm_set_gpio_level(ANSWER, (uint16_t)((duty * ANSWER_LEVELS + 0x8000u) >> 16));
}

void board_valid(bool valid)
{
    gpio_put(VALID, valid);
}

void board_led(bool lit)
{
    gpio_put(LED, lit);
}

uint32_t board_micros(void)
{
    return time_us_32();
}
