// rp2040js's processor, with what it lacks: the boot, the NMI, and the cost of an interrupt.
'use strict';
const fs = require('node:fs');
const { BasePeripheral, RP2040 } = require('rp2040js');
const { options, useClock, fail, crc } = require('./world');

const CYCLE_NS = 8;
const INTERRUPT_CYCLES = 15; // to enter, and again to leave
const FLASH = 0x10000000,
  RAM = 0x20000000,
  RAM_BYTES = 264 * 1024;
const BOOT2_AT = RAM + RAM_BYTES - 256;
const TICK_EXCEPTION = 16 + 4;

// The boot ROM's licence keeps it out of this project. In its place are breakpoints, and the
// three functions that the SDK calls to read the flash's serial number, which need do nothing here.
const LOOKUP_AT = 0x100,
  RETURN_AT = 0x102,
  SPIN_AT = 0x104;
const BREAKPOINT = 0xbe00,
  RETURN = 0x4770,
  JUMP_TO_SELF = 0xe7fe;
const ROM_FUNCTIONS = ['IF', 'EX', 'FC'];

/** The pages of a UF2 file, checked as the boot ROM checks them. */
function readUf2(path) {
  const file = fs.readFileSync(path),
    pages = [];
  for (let at = 0; at < file.length; at += 512) {
    const word = (offset) => (at + 512 <= file.length ? file.readUInt32LE(at + offset) : NaN);
    const fields = [0, 4, 8, 16, 20, 24, 28, 508].map(word);
    const wanted = [
      0x0a324655,
      0x9e5d5157,
      0x2000,
      256,
      at / 512,
      file.length / 512,
      0xe48bff56,
      0x0ab16f30,
    ];
    const offset = word(12) - FLASH;
    if (fields.some((field, i) => field !== wanted[i]) || offset % 256 || offset >>> 21)
      fail(`block ${at / 512} of ${path} is not one that a Pico would flash`);
    pages.push([offset, file.subarray(at + 32, at + 32 + 256)]);
  }
  return pages;
}

const pages = readUf2(options.firmware);

class Chip extends RP2040 {
  /** `cause` is "power", "pin" or "watchdog", and `last` the chip as it was before. */
  constructor(cause, last) {
    super();
    useClock(this.clock);
    this.busyCycles = this.owedCycles = 0;
    this.sliceOver = this.hung = this.watchdogFired = false;
    const ignore = () => {};
    const complain = (part, message) => fail(`${message}, at 0x${this.core.PC.toString(16)}`);
    const warn = (part, message) => /^(RP2040|Cortex)/.test(part) && complain(part, message);
    this.logger = { debug: ignore, info: ignore, warn, error: complain };
    this.sliceEnd = this.clock.createAlarm(() => this.endSlice());
    this.ppb.systickAlarm.enable = false; // it would reload a cycle early, and so gain time
    this.addRom();
    this.addResets(cause, last);
    this.addSerialNumber();
    this.addInterruptTiming();
    this.addShortCuts();
    this.boot();
  }

  boot() {
    for (const [offset, bytes] of pages) this.flash.set(bytes, offset);
    const boot2 = this.flash.subarray(0, 256);
    if (crc(boot2.subarray(0, 252), 32, 0x04c11db7) !== this.flashView.getUint32(252, true))
      fail("the second-stage boot loader's checksum is wrong, so a Pico would not start");
    this.sram.fill(0xa5).set(boot2, BOOT2_AT - RAM);
    Object.assign(this.core, { PC: BOOT2_AT, SP: BOOT2_AT, LR: 0 });
  }

  addRom() {
    const rom = new Uint16Array(this.bootrom.buffer).fill(BREAKPOINT);
    rom[0x18 / 2] = LOOKUP_AT | 1;
    rom.set([RETURN, JUMP_TO_SELF], RETURN_AT / 2);
    this.onBreak = () => {
      const { registers, PC } = this.core;
      const name = String.fromCharCode(registers[1] & 0xff, registers[1] >> 8);
      if (PC !== RETURN_AT) fail(`the firmware crashed at 0x${(PC - 2).toString(16)}`);
      if (!ROM_FUNCTIONS.includes(name)) fail(`the firmware needs the boot ROM's function ${name}`);
      registers[0] = RETURN_AT | 1;
    };
  }

  addResets(cause, last) {
    const watchdog = this.peripherals[0x40058],
      chipReset = new BasePeripheral(this, 'CHIP_RESET');
    if (cause === 'watchdog')
      Object.assign(watchdog, { reason: 1, scratchData: last.peripherals[0x40058].scratchData });
    watchdog.onWatchdogTrigger = () => {
      watchdog.alarm.enable = false;
      this.watchdogFired = true;
      this.endSlice();
    };
    chipReset.readUint32 = () => (cause === 'pin' ? 1 << 16 : 1 << 8);
    this.peripherals[0x40064] = chipReset;
  }

  /** The flash answers command 0x4B with eight bytes, after four dummy ones. */
  addSerialNumber() {
    const ssi = this.peripherals[0x18000],
      DATA = 0x60;
    const read = ssi.readUint32.bind(ssi),
      write = ssi.writeUint32.bind(ssi);
    let answer = [];
    ssi.readUint32 = (offset) => (offset === DATA && answer.length ? answer.shift() : read(offset));
    ssi.writeUint32 = (offset, value) => {
      if (offset === DATA && value === 0x4b)
        answer = [0, 0, 0, 0, 0, ...Buffer.from(options.serial_number, 'hex')];
      write(offset, value);
    };
  }

  addInterruptTiming() {
    const { core } = this;
    for (const name of ['exceptionEntry', 'exceptionReturn']) {
      const original = core[name].bind(core);
      core[name] = (number) => {
        this.owedCycles += INTERRUPT_CYCLES;
        original(number);
      };
    }
  }

  /** Nearly every access is to RAM, which rp2040js tries late. */
  addShortCuts() {
    const { core } = this,
      halves = new Uint16Array(this.sram.buffer),
      words = new Uint32Array(this.sram.buffer);
    const inRam = (address, unaligned) =>
      address >= RAM && address < RAM + RAM_BYTES && !(address & unaligned);
    const aligned = (address) =>
      address & 1 ? this.logger.error('', 'an unaligned access') : address;
    core.readUint16 = (at) =>
      inRam(at, 1) ? halves[(at - RAM) >> 1] : this.readUint16(aligned(at));
    core.readUint32 = (at) => (inRam(at, 3) ? words[(at - RAM) >> 2] : this.readUint32(at));
    core.writeUint32 = (at, value) => {
      if (inRam(at, 3)) words[(at - RAM) >> 2] = value;
      else if (at & 3) this.logger.error('', 'an unaligned access');
      else this.writeUint32(at, value);
    };
  }

  setInterrupt(irq, value) {
    const { core } = this;
    if (value && core.interruptNMIMask & (1 << irq) && core.IPSR !== 2) {
      core.pendingNMI = core.interruptsUpdated = true;
      core.waiting = false;
    }
    super.setInterrupt(irq, value);
  }

  step() {
    const { core, clock } = this;
    if (core.waiting) return clock.tick(clock.nanosToNextAlarm);
    if (core.interruptsUpdated) core.checkForInterrupts();
    let cycles = this.owedCycles;
    if (cycles) this.owedCycles = 0;
    else cycles = core.executeInstruction();
    this.busyCycles += cycles;
    clock.tick(cycles * CYCLE_NS);
  }

  /** Run for this long, or until endSlice(). */
  run(nanos) {
    this.sliceEnd.schedule(nanos);
    for (this.sliceOver = false; !this.sliceOver;) this.step();
  }

  endSlice() {
    this.sliceOver = true;
  }

  /** Let time pass with the processor standing still. */
  stall(nanos) {
    this.clock.tick(nanos);
  }

  /** Run on to "tick" or "main", or turn interrupts "off", and loop there until a reset. */
  hang(where) {
    const { core } = this;
    if (where === 'off') core.PM = true;
    else
      while (core.waiting || core.PM || core.IPSR !== (where === 'tick' ? TICK_EXCEPTION : 0))
        this.step();
    Object.assign(core, { PC: SPIN_AT, waiting: false });
    this.hung = true;
  }
}

module.exports = { Chip, CYCLE_NS };
