/* The ATmega328P's time: the tick, the two guards against a hang, and the main loop. */
#include "board.h"

#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <avr/wdt.h>

#include "controller.h"
#include "converters.h"
#include "loop.h"
#include "protocol.h"
#include "uart.h"

/* Cycles from the timer's match to the conversion: enough for a UART interrupt in progress and
 * for the entry into the tick's own. */
#define TICK_LEAD 104u

/* Timer 0 counts from the main loop's last pass. 10 ms is well above the longest sleep, which is a
 * tick of 4.1 ms, and below the watchdog's 16 ms. */
#define HANG_COUNT (F_CPU / 1024 / 100)

static volatile bool pulse_due;

/* Spend a constant plus exactly `cycles`. */
static inline void wait_cycles(uint8_t cycles)
{
    __asm__ volatile("   lsr %0    \n"
                     "   brcs 1f   \n"
                     "1: lsr %0    \n"
                     "   brcc 2f   \n"
                     "   rjmp .+0  \n"
                     "   nop       \n"
                     "2: subi %0, 1\n"
                     "   nop       \n"
                     "   brcc 2b   \n"
                     : "+d"(cycles));
}

/* A slot makes 1.8 bytes to send, so a tick offers the UART three. */
ISR(TIMER1_COMPA_vect, __attribute__((flatten)))
{
    /* One cycle of jitter is a fifth of an ADC code, so every tick waits for the same count. */
    uint16_t late = TCNT1;
    if (late > TICK_LEAD) {
        loop_abort(REASON_MISSED_TICK);
        late = TICK_LEAD;
    }
    wait_cycles(TICK_LEAD - late);
    adc_select();
    sample_and_latch();

    /* The UART holds only two received bytes, so reception may interrupt the rest. */
    TIMSK1 = 0;
    sei();
    uart_send_byte();
    uint32_t input_term = loop_input_term();
    uint8_t high = spi_finish();
    SPDR = 0;
    if (high & ADC_NULL_BIT)
        loop_abort(REASON_NO_ADC);
    uint16_t code = loop_code(input_term);
    uart_send_byte();
    loop_store(adc_finish(high));
    dac_load(code);
    uart_send_byte();

    cli();
    if (bit_is_set(TIFR1, OCF1A))
        loop_abort(REASON_MISSED_TICK);
    TIMSK1 = _BV(OCIE1A);
    GPIOR0 |= WORK_PENDING;
}

static void stop_and_park(void)
{
    TIMSK0 = TIMSK1 = 0;
    TCCR0B = TCCR1B = 0;
    dac_load(SAFE_CODE);
    dac_latch();
}

/* The DAC holds its code through a reset, and the chip then takes 66 ms to start. So park first,
 * and wait for the watchdog. Its own interrupt would do, but would put the reset off by another
 * 16 ms when the hang has interrupts off. */
ISR(TIMER0_COMPA_vect)
{
    spi_abandon();
    stop_and_park();
    for (;;) {}
}

/* Every 16 ms while the ticks stand still. */
ISR(TIMER2_OVF_vect)
{
    GPIOR0 |= WORK_PENDING;
    pulse_due = true;
}

void board_start(length_t tick_cycles)
{
    TIMSK2 = TCCR2B = 0;
    pulse_due = false;
    wdt_enable(WDTO_15MS);
    TCCR0B = _BV(CS02) | _BV(CS00);
    OCR0A = HANG_COUNT;
    TCNT0 = 0;
    TIFR0 = _BV(OCF0A);
    TIMSK0 = _BV(OCIE0A);

    OCR1A = tick_cycles - 1;
    TCNT1 = 0;
    TIFR1 = _BV(OCF1A);
    TIMSK1 = _BV(OCIE1A);
    TCCR1B = _BV(WGM12) | _BV(CS10);
}

void board_park(void)
{
    stop_and_park();
    wdt_disable();
    TCCR2B = _BV(CS22) | _BV(CS21) | _BV(CS20);
    TIMSK2 = _BV(TOIE2);
}

bool board_read(int16_t *reading)
{
    adc_select();
    SPDR = 0;
    uint8_t high = spi_finish();
    SPDR = 0;
    *reading = adc_finish(high);
    return !(high & ADC_NULL_BIT);
}

void board_serial_number(uint8_t *bytes)
{
    (void)bytes; /* this chip has none that its datasheet vouches for */
}

/* The flags add up until they are cleared, and Optiboot leaves by the watchdog. Its older versions
 * clear them all. */
static uint8_t reset_cause(uint8_t flags)
{
    return flags & _BV(PORF)    ? RESET_POWER
           : flags & _BV(BORF)  ? RESET_BROWN_OUT
           : flags & _BV(EXTRF) ? RESET_PIN
           : flags & _BV(WDRF)  ? RESET_WATCHDOG
                                : RESET_UNKNOWN;
}

int main(void)
{
    converters_begin();
    uint8_t cause = reset_cause(MCUSR);
    MCUSR = 0; /* the watchdog cannot be turned off while its reset flag is set */
    board_park();

    TCCR0A = TCCR1A = TCCR2A = 0; /* a bootloader may have used the timers */
    uart_begin();
    controller_boot(cause);

    set_sleep_mode(SLEEP_MODE_IDLE);
    sleep_enable();
    for (;;) {
        GPIOR0 &= ~WORK_PENDING;
        sei();
        wdt_reset();
        TCNT0 = 0;
        if (controller_poll())
            continue;
        if (!TCCR1B && board_sending()) { /* no tick will send it */
            uart_send_byte();
            continue;
        }
        if (pulse_due) {
            pulse_due = false;
            controller_pulse();
            continue;
        }
        cli();
        if (!(GPIOR0 & WORK_PENDING)) {
            sei(); /* takes effect after the next instruction, so no wake-up is missed */
            sleep_cpu();
        }
    }
}
