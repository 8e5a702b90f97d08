// Usage: node main.js OPTIONS, as JSON from sim/pico/board.py
//
// Prints one line an event, takes the commands "reset" and "sleep SECONDS" on its standard input,
// and ends when that does. Emulated time follows the wall clock, as far as the computer can keep
// up. In a host's run it goes as fast as it can, but stands still for up to `patience_s` whenever
// the host is due, so that a busy computer does not look like a dead host.
'use strict';
const fs = require('node:fs');
const { Analog, DAC_LATCH, MID_CODE } = require('./analog');
const { Cable } = require('./cable');
const { Chip, CYCLE_NS } = require('./chip');
const { attachPins } = require('./pins');
const { Usb } = require('./usb');
const { MS, options, now, report, fail } = require('./world');

Error.stackTraceLimit = 0; // every look at an empty port throws

const SLOT_SLICE = 2;
const CATCH_UP_MS = 500; // for a host that has all the bytes that it is going to get
const ALERT_MS = 50,
  DOZE_MS = 16; // a host that has just spoken is answered at once
const WORDS_TO_PARK = 2; // that the firmware may still send after one that was late

/** Follows the slots at the DAC's pins. */
class Watcher {
  constructor() {
    this.running = false;
    this.code = MID_CODE;
    this.safeSince = this.allTicks = 0;
  }

  get ticking() {
    return (
      Boolean(chip.pwm.channels[SLOT_SLICE].csr & 1) && chip.gpio[DAC_LATCH].functionSelect === 4
    );
  }

  onLatch(whole, fresh) {
    if (!this.ticking) return void (this.parking = chip.gpio[DAC_LATCH].functionSelect !== 4);
    if (!this.running) this.begin();
    else if (!(whole && fresh) && this.wordsLeft === Infinity) this.noteLate(whole);
    this.ticks++;
    const halted = options.halted_at && chip.readUint8(options.halted_at);
    if (!halted && !chip.hung && this.wordsLeft === Infinity) this.healthyAt = now();
    if (++this.allTicks === options.fault_tick) chip.endSlice();
  }

  noteLate(whole) {
    report(whole ? 'no-word' : 'late-word', this.ticks);
    this.wordsLeft = WORDS_TO_PARK;
  }

  onWord(code) {
    if (this.running && code !== MID_CODE && this.wordsLeft-- <= 0)
      fail("a DAC word missed its slot's start, and the firmware drove on");
  }

  onOutput(code) {
    this.largestStep = Math.max(this.largestStep, Math.abs(code - this.code));
    if (code === MID_CODE && this.code !== MID_CODE) this.safeSince = now();
    if (code !== MID_CODE && !this.running) fail('the node was driven outside a run');
    this.code = code;
    if (this.parking) this.end();
  }

  begin() {
    if (chip.clkSys * CYCLE_NS !== 1e9) fail(`the firmware set a clock of ${chip.clkSys} Hz`);
    Object.assign(this, { running: true, ticks: 0, largestStep: 0, wordsLeft: Infinity });
    Object.assign(this, { beganAt: now(), healthyAt: now(), busyBefore: chip.busyCycles });
    hostLate = false;
    report('start');
    chip.endSlice();
  }

  end() {
    this.parking = false;
    report('parked', this.code);
    if (!this.running) return;
    this.running = false;
    report('ticks', this.ticks);
    report('largest-step', this.largestStep);
    report('last-heard', cable.heardAt / 1e9);
    report('safe-after', Math.max(0, this.safeSince - this.healthyAt) / 1e9);
    report('load', ((chip.busyCycles - this.busyBefore) * CYCLE_NS) / (now() - this.beganAt));
    chip.endSlice();
  }
}

const watcher = new Watcher(),
  analog = new Analog(watcher),
  cable = new Cable();
let chip,
  usb,
  hostLate = false,
  wakeAt = null,
  patienceMs = options.patience_s * 1e3;
let obeyedAt = 0,
  heardAt = 0; // on the wall clock

const naps = new Int32Array(new SharedArrayBuffer(4));
const nap = (ms) => Atomics.wait(naps, 0, 0, ms);

/** The emulator may be far ahead of the host, which on a real board would have read it all. */
function dropPort() {
  for (
    const until = performance.now() + CATCH_UP_MS;
    cable.hostPresent && cable.run && performance.now() < until;
    nap(10)
  )
    cable.exchange();
  cable.unplug();
}

function restart(cause) {
  report('reset');
  if (watcher.running) {
    analog.drive(false);
    watcher.end();
  }
  dropPort();
  chip = new Chip(cause, chip);
  analog.attach(chip);
  attachPins(chip);
  usb = options.usb ? new Usb(chip, cable) : null;
}

const tickNs = () =>
  (chip.pwm.channels[SLOT_SLICE].top + 1) *
  chip.pwm.channels[SLOT_SLICE].timer.prescaler *
  CYCLE_NS;

const FAULTS = {
  'corrupt-inputs': () => (cable.damage.inputs = 'corrupt'),
  'corrupt-states': () => (cable.damage.states = 'corrupt'),
  'drop-inputs': () => (cable.damage.inputs = 'drop'),
  'drop-states': () => (cable.damage.states = 'drop'),
  'corrupt-frames': () => (cable.damage.frames = 100),
  reset: () => restart('pin'),
  hang: () => chip.hang('off'),
  'hang-in-tick': () => chip.hang('tick'),
  'hang-in-main': () => chip.hang('main'),
  'hang-parked': () => {
    while (watcher.running || !chip.core.waiting) chip.step();
    chip.hang('off');
  },
  jam: () => usb && (usb.jammedUntil = now() + 1000 * MS),
  stall: () => chip.stall(Math.max(5 * MS, 2 * tickNs())),
  'late-tick': () => chip.stall(tickNs() - 2000),
  'late-word': () => {
    const latchAt = now() + tickNs();
    analog.dacBus.beforeNextWord = () => chip.stall(Math.max(0, latchAt - 500 - now()));
  },
  'node-dies': () => analog.loseNode(),
  unplug: () => {
    dropPort();
    usb?.unplug();
  },
  'real-time': () => (patienceMs = 0),
};

function obey() {
  const bytes = Buffer.allocUnsafe(256);
  let count;
  try {
    count = fs.readSync(0, bytes);
  } catch (error) {
    if (error.code === 'EAGAIN') return;
    throw error;
  }
  if (!count) process.exit(0);
  for (const line of bytes.toString('ascii', 0, count).split('\n')) {
    const [command, seconds] = line.split(' ');
    if (command === 'reset') restart('pin');
    if (command === 'sleep') wakeAt = now() + seconds * 1e9;
  }
}

function exchange() {
  const wall = performance.now();
  if (wall - obeyedAt > DOZE_MS) {
    obeyedAt = wall;
    obey();
  }
  if (cable.exchange()) [hostLate, heardAt] = [false, wall];
  usb?.pump();
}

const isUnhurried = () =>
  watcher.running && cable.run && cable.hostPresent && patienceMs && !hostLate && !chip.hung;

function waitForHost() {
  const began = performance.now();
  const due = () => now() >= usb.jammedUntil && cable.needsHost(now() - watcher.beganAt);
  for (let pass = 1; isUnhurried() && due(); pass++) {
    if (pass % 8 === 0) cable.pulse();
    nap(2);
    hostLate = performance.now() - began > patienceMs;
    exchange();
  }
}

restart('power');
if (!usb) report('port');
let owedMs = 0,
  before = performance.now(),
  awaited = !options.await_host;
for (;;) {
  const talking = usb && now() - usb.activeAt < 2 * MS,
    starting = usb && !usb.data && chip.clock.nanos < 100 * MS;
  const from = now(),
    hurried = isUnhurried() || talking || starting || wakeAt !== null;
  chip.run(MS * (watcher.running ? 3 : talking || starting ? 1 : DOZE_MS));
  if (chip.watchdogFired) restart('watchdog');
  if (options.fault && watcher.allTicks >= options.fault_tick) {
    const fault = FAULTS[options.fault];
    options.fault = null;
    report('fault', watcher.allTicks);
    fault();
  }
  if (wakeAt !== null && now() >= wakeAt) {
    wakeAt = null;
    report('slept');
  }
  exchange();
  for (; !awaited && usb?.data && !(awaited = cable.hostPresent); exchange()) nap(2);
  waitForHost();

  // Time that a busy computer has lost is not made up for.
  const wall = performance.now();
  owedMs = hurried ? 0 : Math.min(20, owedMs + wall - before - (now() - from) / MS);
  before = wall;
  for (
    let left = -owedMs;
    left > 0 && !cable.forBoard.length;
    left = before - owedMs - performance.now()
  ) {
    nap(performance.now() - heardAt < ALERT_MS ? 1 : DOZE_MS);
    exchange();
  }
}
