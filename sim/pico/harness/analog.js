// Both SPI buses, the converters and the node. rp2040js's SPI has no timing, so it is replaced.
// The node is T dy/dt = -y + response(DAC's output), in ADC codes.
'use strict';
const { BasePeripheral, GPIOPinState } = require('rp2040js');
const { CYCLE_NS } = require('./chip');
const { options, now, fail, gaussians, readDoubles, nearestCode } = require('./world');

const CODES = 4096,
  MID_CODE = 2048;
const ADC_SELECT = 20,
  DAC_LATCH = 21,
  DRIVE_ENABLE = 22;
// The pins of a bus, its SPI mode, and its part's fastest clock.
const ADC_BUS = { pins: [16, 18], mode: 2, maxHz: 20e6 };
const DAC_BUS = { pins: [10, 11, 13], mode: 0, maxHz: 50e6 };
const ADC_QUIET_NS = 50,
  LATCH_SETUP_NS = 30;

/** A PL022 that is given one 16-bit word at a time. `onWord` returns the word that comes back. */
class Spi extends BasePeripheral {
  constructor(chip, bus, onWord) {
    super(chip, 'SPI');
    Object.assign(this, {
      bus,
      onWord,
      registers: new Uint32Array(16),
      received: [],
      beganAt: 0,
      endsAt: 0,
    });
    this.beforeNextWord = null;
  }

  get bitNs() {
    return this.registers[4] * ((this.registers[0] >> 8) + 1) * CYCLE_NS;
  }

  /** The part at the other end understands what this sends. */
  get understood() {
    const { pins, mode, maxHz } = this.bus,
      format = 0x0f | ((mode >> 1) << 6) | ((mode & 1) << 7);
    const joined = pins.every((pin) => this.rp2040.gpio[pin].functionSelect === 1);
    return (
      joined &&
      (this.registers[0] & 0xff) === format &&
      this.registers[1] & 2 &&
      1e9 / this.bitNs <= maxHz
    );
  }

  readUint32(offset) {
    const busy = now() < this.endsAt,
      waiting = this.received.length - Number(busy);
    if (offset === 0x0c) return 3 | (waiting > 0 ? 4 : 0) | (busy ? 16 : 0);
    if (offset === 0x08) return waiting > 0 ? this.received.shift() : 0;
    return this.registers[offset >> 2];
  }

  writeUint32(offset, value) {
    if (offset !== 0x08) return void (this.registers[offset >> 2] = value);
    this.beforeNextWord?.();
    this.beforeNextWord = null;
    // One bit's time passes before the first edge, and one after the last.
    this.beganAt = Math.max(now(), this.endsAt) + this.bitNs;
    this.endsAt = this.beganAt + 17 * this.bitNs;
    const word = this.onWord(value & 0xffff);
    if (this.received.length < 8) this.received.push(word);
  }
}

/** The DAC's output settles through one pole, and the node follows it through its curve. */
class Plant {
  constructor(response) {
    this.response = response;
    this.output = this.solvedTo = 0;
    this.level = this.goal = MID_CODE;
    this.poleNs = (options.settling_s * 1e9) / Math.log(2 ** 17); // to half a 16-bit code
    this.nodeNs = options.time_constant_s * 1e9;
  }

  settled(level) {
    const code = Math.min(Math.floor(level), CODES - 2),
      low = this.response[code];
    return low + (level - code) * (this.response[code + 1] - low);
  }

  solve() {
    const until = now();
    while (this.solvedTo < until) {
      const gap = this.level - this.goal,
        moving = Math.abs(gap) > 0.02 && this.poleNs > 0;
      const span = moving
        ? Math.min(this.poleNs / 2, until - this.solvedTo)
        : until - this.solvedTo;
      const left = moving ? Math.exp(-span / this.poleNs) : 0;
      const mean = moving ? this.goal + (gap * (1 - left) * this.poleNs) / span : this.goal;
      this.output += (this.settled(mean) - this.output) * -Math.expm1(-span / this.nodeNs);
      this.level = this.goal + gap * left;
      this.solvedTo = moving ? this.solvedTo + span : until;
    }
    return this.output;
  }
}

/** `watcher` hears onWord(code), onLatch(whole, fresh) and onOutput(code). */
class Analog {
  constructor(watcher) {
    const tables = readDoubles(options.tables);
    this.watcher = watcher;
    this.plant = new Plant(tables.subarray(0, CODES));
    this.adcError = tables.subarray(CODES);
    this.noise = gaussians(0);
    // An AD5541A starts at zero scale, and an AD7476A may start powered down.
    this.word = this.wordBefore = this.code = 0;
    this.fresh = this.enabled = this.adcAwake = false;
    this.sample = null;
  }

  /** The converters have no reset line. The pins float until the firmware takes them. */
  attach(chip) {
    this.adcBus = chip.peripherals[0x4003c] = new Spi(chip, ADC_BUS, () => this.readAdc());
    this.dacBus = chip.peripherals[0x40040] = new Spi(chip, DAC_BUS, (word) => this.loadDac(word));
    const onLevel = (pin, level, listener) =>
      chip.gpio[pin].addListener(
        (value, last) => (value === level || last === level) && listener(value === level),
      );
    onLevel(ADC_SELECT, GPIOPinState.Low, (low) => (low ? this.hold() : this.release()));
    onLevel(DAC_LATCH, GPIOPinState.Low, (low) => low && this.latch());
    onLevel(DRIVE_ENABLE, GPIOPinState.High, (high) => this.drive(high));
    this.sample = null;
    this.drive(false);
  }

  drive(enabled) {
    this.plant.solve();
    this.enabled = enabled;
    this.plant.goal = enabled ? this.code : MID_CODE;
    this.watcher.onOutput(this.plant.goal);
  }

  loadDac(word) {
    if (!this.dacBus.understood) return 0;
    [this.wordBefore, this.word, this.fresh] = [this.word, word, true];
    this.watcher.onWord(word >> 4);
    return 0;
  }

  /** In the middle of a word, LDAC takes the shift register as it stands. */
  latch() {
    const bus = this.dacBus,
      whole = now() >= bus.endsAt + LATCH_SETUP_NS;
    const bits = whole
      ? 16
      : Math.max(0, Math.min(16, Math.floor((now() - bus.beganAt) / bus.bitNs)));
    this.code = (((this.wordBefore << bits) | (this.word >> (16 - bits))) & 0xffff) >> 4;
    this.watcher.onLatch(whole, this.fresh);
    this.fresh = false;
    this.drive(this.enabled);
  }

  hold() {
    this.sample = this.plant.solve();
    if (now() < this.adcBus.endsAt + ADC_QUIET_NS) this.adcAwake = false;
  }

  /** CS that rises in mid-conversion spoils it, and may power the ADC down. */
  release() {
    const { received, endsAt, bitNs } = this.adcBus;
    this.sample = null;
    if (now() >= endsAt - bitNs) return;
    received[received.length - 1] |=
      (1 << Math.min(16, Math.ceil((endsAt - now()) / bitNs) - 1)) - 1;
    this.adcAwake = false;
  }

  readAdc() {
    const { sample, adcAwake } = this;
    if (sample === null || options.adc_missing || !this.adcBus.understood) {
      if (!this.adcBus.rp2040.gpio[ADC_BUS.pins[0]].pullupEnabled)
        fail("the ADC's data line floats");
      return 0xffff;
    }
    [this.sample, this.adcAwake] = [null, true];
    const codes = MID_CODE + sample + options.offset_codes + options.noise_codes * this.noise();
    return adcAwake ? nearestCode(codes + this.adcError[nearestCode(codes)]) : 0;
  }

  loseNode() {
    this.plant.solve();
    this.plant.response.fill(0);
  }
}

module.exports = { Analog, DAC_LATCH, MID_CODE };
