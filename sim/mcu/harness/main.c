/* Usage: harness FIRMWARE.elf NAME=VALUE... [FAULT@TICK]
 *
 * Prints the pseudo-terminal's path, then one line an event, and ends when its standard input
 * does. Between runs, emulated time follows the wall clock. In a run it goes as fast as it can,
 * but stands still for up to `patience_s` whenever the host is due, so that a busy computer does
 * not look like a dead host. After that it follows the wall clock until the host is heard.
 * SIGUSR1 is the reset button.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "frame.h"
#include "harness.h"

#define TICKS_PER_EXCHANGE 256
#define CATCH_UP_S 0.5 /* for a host that has all the bytes it is going to get */

static int word_count;
static char **words;
static const char *fault = "";
static uint64_t fault_tick = UINT64_MAX, ticks;
static double patience_s, boot_s;
static int last_code = SAFE_CODE, largest_step;
static volatile sig_atomic_t button_pressed;
static bool running, host_late, safe;
static avr_cycle_count_t healthy_at, safe_since;

static const char *word(const char *name)
{
    size_t length = strlen(name);
    for (int i = 0; i < word_count; i++)
        if (!strncmp(words[i], name, length) && words[i][length] == '=')
            return words[i] + length + 1;
    fprintf(stderr, "harness: %s= is missing\n", name);
    exit(2);
}

static double option(const char *name)
{
    return atof(word(name));
}

static double wall_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

void report(const char *name, double value)
{
    printf("%s %.7f %.10g\n", name, (double)avr->cycle / CLOCK_HZ, value);
}

static void end_run(void)
{
    if (running) {
        report("ticks", ticks);
        report("largest-step", largest_step);
        report("last-heard", (double)cable_heard_at() / CLOCK_HZ);
        report("safe-after", (double)(int64_t)(safe_since - healthy_at) / CLOCK_HZ);
        report("free-ram", chip_free_ram());
    }
    running = false;
    chip_end_slice();
}

void on_tick(void)
{
    if (!chip_ticking())
        return;
    if (!running) {
        running = true;
        host_late = false;
        if (cable_run_is_new()) /* and not one that has waited for its inputs */
            ticks = largest_step = 0;
        report("start", 0);
    }
    ticks++;
    if (!chip_halted() && !chip_hung())
        healthy_at = avr->cycle;
    if (ticks == fault_tick || ticks % TICKS_PER_EXCHANGE == 0 || cable_needs_host(ticks))
        chip_end_slice();
}

/* The firmware parks with the timer stopped: at boot, and after every run. */
void on_latch(uint16_t code)
{
    if (abs(code - last_code) > largest_step)
        largest_step = abs(code - last_code);
    last_code = code;
    if (code == SAFE_CODE && !safe)
        safe_since = avr->cycle;
    safe = code == SAFE_CODE;
    if (!chip_ticking()) {
        report("parked", code);
        end_run();
    }
}

/* Only after the reset pin does the bootloader wait for an upload. */
static void press_reset(void)
{
    chip_restart(BY_PIN, boot_s);
    for (int i = option("junk_bytes"); i > 0; i--)
        cable_give(lrand48() % 8 ? lrand48() : 0);
}

/* The emulator may be far ahead of the host, whose answers a real board would have had by now. */
static void reset_in_run(void)
{
    press_reset();
    for (double until = wall_s() + CATCH_UP_S; wall_s() < until;)
        cable_exchange(20);
}

static void inject(void)
{
    enum damage damage = strstr(fault, "corrupt") ? CORRUPT : DROP;
    fault_tick = UINT64_MAX;
    report("fault", ticks);
    if (strstr(fault, "-inputs"))
        cable_damage_inputs(damage);
    else if (strstr(fault, "-states"))
        cable_damage_states(damage);
    else if (!strcmp(fault, "reset"))
        reset_in_run();
    else if (!strcmp(fault, "node-dies"))
        analog_lose_node();
    else if (!strcmp(fault, "jam"))
        uart_jam(CLOCK_HZ / 10);
    else if (!strcmp(fault, "stall"))
        avr->cycle += CLOCK_HZ / 200;
    else if (!strcmp(fault, "unplug"))
        cable_unplug();
    else if (!strcmp(fault, "hang"))
        chip_hang(INTERRUPTS_OFF);
    else if (!strcmp(fault, "hang-in-tick"))
        chip_hang(IN_TICK);
    else if (!strcmp(fault, "hang-in-main"))
        chip_hang(IN_MAIN);
    else if (!strcmp(fault, "real-time"))
        patience_s = 0;
}

static void on_button(int number)
{
    button_pressed = true;
}

static void exchange(int wait_ms)
{
    if (button_pressed) {
        button_pressed = false;
        press_reset();
    }
    if (cable_opened() && option("auto_reset"))
        press_reset(); /* by DTR */
    if (cable_exchange(wait_ms))
        host_late = false;
}

static bool is_unhurried(void)
{
    return running && chip_ticking() && !chip_hung() && patience_s && !host_late &&
           cable_host_present();
}

static void wait_for_host(void)
{
    /* The host cannot answer states that the bridge holds back. */
    double deadline = wall_s() + (bridge_held() > 2 * MAX_PAYLOAD ? 2 * CATCH_UP_S : patience_s);
    for (int pass = 0; is_unhurried() && cable_needs_host(ticks); pass++) {
        if (pass)
            cable_pulse();
        exchange(20);
        host_late = wall_s() > deadline;
    }
}

static void run(void)
{
    double owed_s = 0, before = wall_s();
    while (poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) <= 0) {
        bool unhurried = is_unhurried();
        avr_cycle_count_t from = avr->cycle;
        chip_run_slice(unhurried ? CLOCK_HZ / 10 : SLICE_CYCLES);
        if (running && ticks == fault_tick) {
            inject();
            before = wall_s();
        }
        double now = wall_s();
        owed_s = unhurried ? 0 : owed_s + now - before - (double)(avr->cycle - from) / CLOCK_HZ;
        before = now;
        if (uart_busy() && !running) {
            owed_s = 0; /* answer at once, and do not make up for it in the next run */
            /* But no faster than the wire, or a busy host gets a stream of answers in one lump. */
            if (cable_backlog() > 2 * MAX_PAYLOAD)
                poll(NULL, 0, 1000 * SLICE_CYCLES / CLOCK_HZ);
        }
        exchange(owed_s < 0 ? 2 : 0);
        if (is_unhurried()) {
            wait_for_host();
            before = wall_s();
        }
    }
}

int main(int count, char **arguments)
{
    if (count < 2)
        return 2;
    word_count = count;
    words = arguments;
    char *at = strchr(arguments[count - 1], '@');
    if (at) {
        *at = 0;
        fault = arguments[count - 1];
        fault_tick = strtoull(at + 1, NULL, 10);
    }
    patience_s = option("patience_s");
    boot_s = option("boot_s");
    signal(SIGUSR1, on_button);
    srand48(option("seed"));
    chip_load(arguments[1]);
    uart_attach();
    bridge_attach(word("bridge"), option("latency_ms") / 1000, option("error_rate"));
    analog_attach((struct analog_options){
        .time_constant_s = option("time_constant_s"),
        .tables = word("tables"),
        .noise_codes = option("noise_codes"),
        .offset_codes = option("offset_codes"),
        .adc_missing = option("adc_missing"),
    });
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("port 0 %s\n", cable_plug());
    chip_restart(BY_POWER, 0);
    run();
    return 0;
}
