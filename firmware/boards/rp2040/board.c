/* The RP2040's time: the tick, the guards against a hang, and the main loop. */
#include "board.h"

#include <string.h>

#include "controller.h"
#include "converters.h"
#include "hardware/irq.h"
#include "hardware/structs/syscfg.h"
#include "hardware/structs/systick.h"
#include "hardware/structs/vreg_and_chip_reset.h"
#include "hardware/timer.h"
#include "hardware/watchdog.h"
#include "loop.h"
#include "pico/unique_id.h"
#include "pins.h"
#include "protocol.h"
#include "standalone.h"
#include "tusb.h"
#include "usb.h"

_Static_assert(BOARD_CLOCK_HZ == SYS_CLK_HZ, "the SDK sets another clock");

enum { HANG_ALARM, WAKE_ALARM, NAP_ALARM };

#define HANG_US 10000u
#define WATCHDOG_MS 15u
#define PARKED_WATCHDOG_MS 100u /* a deployed board would go on showing its last answer as valid */
#define WAKE_US 4000u
#define PULSE_US 16000u
#define PASS_CYCLES (BOARD_CLOCK_HZ / 2000) /* in a run, between two passes of the main loop */
#define SYSTICK_MASK 0xFFFFFFu
/* From reading the time to the end of the DAC's word, and the ADC's CS high after that. */
#define DEADLINE_CYCLES (8u + WORD_CYCLES + PULSE_CYCLES)

static struct {
    uint32_t cycles, latest;
    uint32_t began; /* SysTick, which counts down, when the last slot began */
    uint32_t per_pass, to_pass;
} tick;
static volatile bool ticking, work_pending;

void board_park(void)
{
    irq_set_enabled(PWM_IRQ_WRAP, false);
    ticking = false;
    slots_stop();
    dac_set(SAFE_CODE);
    timer_hw->armed = 1u << HANG_ALARM;
    watchdog_enable(PARKED_WATCHDOG_MS, false);
    work_pending = true;
}

/* A hang, a hard fault or a panic in the SDK. */
__attribute__((noreturn, used)) void board_crash(void)
{
    board_park();
    watchdog_enable(1, false);
    for (;;) {}
}

/* The alarm that the main loop keeps putting off is wired to the NMI, which nothing can mask. */
void isr_nmi(void) __attribute__((alias("board_crash"), noreturn));
void isr_hardfault(void) __attribute__((alias("board_crash"), noreturn));

/* The slice's own counter wraps with every slot, so only SysTick shows a slot that was skipped. */
static inline uint32_t cycles_since(uint32_t systick)
{
    return (systick - systick_hw->cvr) & SYSTICK_MASK;
}

__attribute__((noinline)) static void give_up(void)
{
    loop_abort(cycles_since(tick.began) > 2 * tick.cycles ? REASON_MISSED_TICK : REASON_LATE_DAC);
    board_park();
}

__attribute__((flatten)) static void on_tick(void)
{
    adc_ask();
    pwm_clear_irq(SLOT_SLICE);
    uint32_t began = tick.began -= tick.cycles;
    uint16_t code = loop_code(loop_input_term());
    /* LDAC in the middle of a word would latch nonsense, so a word that is late is not sent. The
     * second look at the time shows that nothing held it up. */
    if (cycles_since(began) > tick.latest)
        return give_up();
    dac_load(code);
    if (cycles_since(began) > tick.latest)
        return give_up();
    uint16_t word = adc_answer();
    if (word & ADC_LEADING_BITS)
        loop_abort(REASON_NO_ADC);
    loop_store(adc_reading(word));
    if (!--tick.to_pass || loop_finished()) {
        tick.to_pass = tick.per_pass;
        work_pending = true;
    }
}

static void put_off_alarm(void)
{
    timer_hw->alarm[HANG_ALARM] = time_us_32() + HANG_US;
}

void board_start(length_t tick_cycles)
{
    adc_convert(); /* the first conversion after power-up, or after a broken one, is void */
    tick.cycles = tick_cycles;
    tick.latest = tick_cycles - DEADLINE_CYCLES;
    tick.to_pass = tick.per_pass = PASS_CYCLES / tick_cycles + 1;
    slots_start(tick_cycles);
    watchdog_enable(WATCHDOG_MS, false);
    put_off_alarm();
    pwm_clear_irq(SLOT_SLICE);
    BOARD_ATOMIC {
        ticking = true;
        irq_set_enabled(PWM_IRQ_WRAP, true);
        tick.began = systick_hw->cvr;
        pwm_set_enabled(SLOT_SLICE, true);
    }
}

bool board_read(int16_t *reading)
{
    adc_convert();
    uint16_t word = adc_convert();
    *reading = adc_reading(word);
    return !(word & ADC_LEADING_BITS);
}

void board_serial_number(uint8_t *bytes)
{
    pico_unique_board_id_t id;
    pico_get_unique_board_id(&id);
    memcpy(bytes, id.id, SERIAL_BYTES);
}

void tud_event_hook_cb(uint8_t port, uint32_t event, bool in_interrupt)
{
    (void)port, (void)event, (void)in_interrupt;
    work_pending = true;
}

static void on_wake(void)
{
    timer_hw->intr = 1u << WAKE_ALARM;
    timer_hw->alarm[WAKE_ALARM] = time_us_32() + WAKE_US;
    work_pending = true;
}

void board_serve(void)
{
    BOARD_ATOMIC { /* a tick that gives up disarms the alarm, and it must stay so */
        if (ticking)
            put_off_alarm();
        watchdog_update();
    }
    usb_poll();
}

/* An interrupt between the test and WFE leaves an event behind, so no wake-up is missed. */
void board_sleep(void)
{
    while (!work_pending)
        __wfe();
    work_pending = false;
}

static void on_nap_over(void)
{
    timer_hw->intr = 1u << NAP_ALARM;
    work_pending = true;
}

/* An alarm that is set for a time that has passed does not ring. */
void board_nap(uint32_t most_us)
{
    uint32_t until = time_us_32() + most_us;
    timer_hw->alarm[NAP_ALARM] = until;
    if ((int32_t)(until - time_us_32()) > 0)
        board_sleep();
}

static void pulse(void)
{
    static uint32_t sent_at;
    if (!ticking && time_us_32() - sent_at >= PULSE_US && usb_idle()) {
        sent_at = time_us_32();
        controller_pulse();
    }
}

/* The chip cannot tell a brown-out from a power-up. The boot ROM uses the watchdog too, to restart
 * after flashing. */
static uint8_t reset_cause(void)
{
    if (watchdog_hw->reason)
        return watchdog_enable_caused_reboot() ? RESET_WATCHDOG : RESET_UNKNOWN;
    uint32_t flags = vreg_and_chip_reset_hw->chip_reset;
    if (flags & VREG_AND_CHIP_RESET_CHIP_RESET_HAD_RUN_BITS)
        return RESET_PIN;
    return flags & VREG_AND_CHIP_RESET_CHIP_RESET_HAD_POR_BITS ? RESET_POWER : RESET_UNKNOWN;
}

static void time_begin(void)
{
    systick_hw->rvr = SYSTICK_MASK;
    systick_hw->csr = M0PLUS_SYST_CSR_CLKSOURCE_BITS | M0PLUS_SYST_CSR_ENABLE_BITS;

    pwm_set_irq_enabled(SLOT_SLICE, true);
    irq_set_exclusive_handler(PWM_IRQ_WRAP, on_tick);
    irq_set_priority(PWM_IRQ_WRAP, PICO_HIGHEST_IRQ_PRIORITY);

    syscfg_hw->proc0_nmi_mask = 1u << (TIMER_IRQ_0 + HANG_ALARM);
    timer_hw->inte = 1u << HANG_ALARM | 1u << WAKE_ALARM | 1u << NAP_ALARM;
    irq_set_exclusive_handler(TIMER_IRQ_0 + NAP_ALARM, on_nap_over);
    irq_set_enabled(TIMER_IRQ_0 + NAP_ALARM, true);
    irq_set_exclusive_handler(TIMER_IRQ_0 + WAKE_ALARM, on_wake);
    irq_set_enabled(TIMER_IRQ_0 + WAKE_ALARM, true);
    on_wake();
}

int main(void)
{
    uint8_t cause = reset_cause(); /* before the watchdog is started, which leaves its mark */
    converters_begin();
    board_park();
    busy_wait_us_32(10); /* for the DAC and its buffer to settle */
    gpio_put(DRIVE_ENABLE, 1);

    time_begin();
    pins_begin();
    usb_begin();
    standalone_run(BOARD_MODEL, BOARD_MODEL_BYTES);
    controller_boot(cause);
    for (;;) {
        board_serve();
        if (ticking && !board_heard())
            loop_halt(REASON_HOST_SILENT);
        if (controller_poll())
            continue;
        pulse();
        usb_poll();
        board_sleep();
    }
}
