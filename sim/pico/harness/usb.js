// The computer's USB controller and its serial driver. rp2040js moves a packet in no time and
// never refuses one, so the transactions on the chip's buffers are made here.
'use strict';
const { MS, now, report } = require('./world');

const PACKET = 64,
  OVERHEAD = 13,
  BYTE_NS = 53000 / (PACKET + OVERHEAD); // 19 packets a frame
const LENGTH = 0x3ff,
  AVAILABLE = 1 << 10,
  FULL = 1 << 15,
  DOUBLE_BUFFERED = 1 << 30;
const SOF_RD = 0x48,
  SIE_STATUS = 0x50,
  SUSPENDED = 1 << 4,
  SOF_INTERRUPT = 1 << 17;

/** `cable` has the bytes: forBoard, hasRoom, fromBoard(bytes), hostPresent and plug(). */
class Usb {
  constructor(chip, cable) {
    Object.assign(this, { chip, cable, controller: chip.usbCtrl, memory: chip.usbDPRAMView });
    this.control = this.wanted = this.finish = this.data = null;
    this.dtr = this.outFirst = this.unplugged = false;
    this.jammedUntil = this.activeAt = 0;
    this.half = 0; // of the one endpoint that has two buffers
    this.transaction = chip.clock.createAlarm(() => {
      this.finish();
      this.finish = null;
      this.pump();
    });
    this.frames = chip.clock.createAlarm(() => this.startFrame());
    this.watchController();
  }

  watchController() {
    const { controller, chip } = this;
    const read = controller.readUint32.bind(controller),
      write = controller.writeUint32.bind(controller);
    const enumeration = chip.clock.createAlarm(() => this.request(this.enumerate()));
    controller.DPRAMUpdated = (offset) => offset >= 0x80 && offset < 0x100 && this.pump();
    controller.onUSBEnabled = () => controller.resetDevice();
    controller.onResetReceived = () => {
      this.frames.schedule(MS);
      enumeration.schedule(10 * MS);
    };
    controller.readUint32 = (offset) => {
      if (offset === SOF_RD) this.signalFrame(false);
      return read(offset);
    };
    controller.writeUint32 = (offset, value) => {
      if (offset === SIE_STATUS) controller.sieStatus &= ~(controller.rawWriteValue & SUSPENDED);
      write(offset, value);
    };
  }

  signalFrame(on) {
    const { controller } = this;
    controller.intRaw = (controller.intRaw & ~SOF_INTERRUPT) | (on ? SOF_INTERRUPT : 0);
    controller.checkInterrupts();
  }

  startFrame() {
    if (this.unplugged) {
      this.controller.sieStatus |= SUSPENDED;
      return this.controller.sieStatusUpdated();
    }
    this.signalFrame(true);
    this.frames.schedule(MS);
    this.pump();
  }

  /** A board with a supply of its own notices after 3 ms without a frame. */
  unplug() {
    this.unplugged = true;
    this.frames.schedule(3 * MS);
  }

  /** A control transfer. Each yield asks for one packet on endpoint 0, in or out. */
  *transfer(type, request, value, length = 0) {
    const answer = [];
    this.controller.sendSetupPacket([type, request, value & 0xff, value >> 8, 0, 0, length, 0]);
    for (let more = length > 0; more;) {
      const packet = yield 'in';
      answer.push(...packet);
      more = packet.length === PACKET && answer.length < length;
    }
    yield length ? 'out' : 'in';
    return Buffer.from(answer);
  }

  *enumerate() {
    const descriptor = (type, index = 0) => this.transfer(0x80, 6, (type << 8) | index, 255);
    yield* this.transfer(0, 5, 1);
    const device = yield* descriptor(1),
      configuration = yield* descriptor(2),
      data = {};
    const serial = yield* descriptor(3, device[16]);
    for (let at = 0; at < configuration.length; at += configuration[at]) {
      const [, type, address, attributes] = configuration.subarray(at);
      if (type === 5 && attributes === 2) data[address & 0x80 ? 'in' : 'out'] = address & 15;
    }
    yield* this.transfer(0, 9, 1);
    report('usb-serial', parseInt(serial.toString('utf16le', 2).slice(-8), 16));
    this.data = data;
    this.cable.plug();
  }

  *setDtr(dtr) {
    yield* this.transfer(0x21, 0x22, dtr ? 3 : 0);
    this.dtr = dtr;
  }

  request(control, packet) {
    const { value, done } = control.next(packet);
    [this.control, this.wanted] = done ? [null, null] : [control, value];
  }

  /** Start the next transaction, if the bus is free and both sides are ready for one. */
  pump() {
    const { cable } = this;
    if (this.finish || this.unplugged) return;
    if (!this.control && this.data && this.dtr !== cable.hostPresent)
      this.request(this.setDtr(cable.hostPresent));
    if (this.control)
      return this.move(0, this.wanted === 'out' ? [] : null, (packet) =>
        this.request(this.control, packet),
      );
    if (!this.dtr) return;
    const send = () => cable.forBoard.length && this.move(this.data.out, cable.forBoard, () => {});
    const take = () =>
      cable.hasRoom &&
      now() >= this.jammedUntil &&
      this.move(this.data.in, null, (packet) => cable.fromBoard(packet));
    this.outFirst = !this.outFirst;
    if (this.outFirst) send() || take();
    else take() || send();
  }

  /** One packet from the start of `source`, or with null from the board. False is a NAK. */
  move(endpoint, source, then) {
    const { memory, controller } = this,
      out = source !== null,
      at = 0x80 + 8 * endpoint + 4 * out;
    const double = endpoint && controller.readEndpointControlReg(endpoint, out) & DOUBLE_BUFFERED;
    const half = double ? this.half : 0;
    const state = memory.getUint16(at + 2 * half, true);
    if (!(state & AVAILABLE)) return false;
    const start = controller.getEndpointBufferOffset(endpoint, out) + PACKET * half;
    const packet = out
      ? source.splice(0, state & LENGTH)
      : this.chip.usbDPRAM.slice(start, start + (state & LENGTH));
    this.finish = () => {
      if (out) this.chip.usbDPRAM.set(packet, start);
      memory.setUint16(
        at + 2 * half,
        (state & ~(AVAILABLE | FULL | LENGTH)) | (out ? FULL : 0) | packet.length,
        true,
      );
      if (double) this.half ^= 1;
      if (half || !double) controller.indicateBufferReady(endpoint, out);
      if (out || packet.length > 1) this.activeAt = now();
      then(packet);
    };
    this.transaction.schedule(Math.round((packet.length + OVERHEAD) * BYTE_NS));
    return true;
  }
}

module.exports = { Usb };
