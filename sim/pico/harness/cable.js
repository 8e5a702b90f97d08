// The pseudo-terminal, what is known of the run from its frames, and their faults.
'use strict';
const fs = require('node:fs');
const { execFileSync } = require('node:child_process');
const { MS, options, now, report, uniforms, crc } = require('./world');

const CONFIGURE = 0x02,
  HELLO = 0x01,
  INPUTS = 0x04,
  END = 0x05,
  STOP = 0x06,
  RESEND = 0x08;
const SETTINGS = 0x82,
  STATES = 0x84;
const BACKLOG_BYTES = 4096;
const INPUT_MARGIN = 8 * MS; // for a slice of time to end, and a frame to arrive and be parsed
const QUIET = 300 * MS; // the board gives up on its host after 0.5 s
const REPAIR = 20 * MS; // for lost states to be asked for, well before the delay line forgets them
const DAMAGED_SHARE = 0.2; // of all frames, under the fault corrupt-frames

// Node has no ioctl. This prepares the terminal on its standard input, and prints the other end.
const UNLOCK = `
import ctypes, os, tty
libc = ctypes.CDLL(None)
libc.ptsname.restype = ctypes.c_char_p
libc.unlockpt(0)
tty.setraw(0)
os.set_blocking(0, False)
os.close(os.open(libc.ptsname(0), os.O_RDWR | os.O_NOCTTY))
print(libc.ptsname(0).decode(), end="")`;

/** The frame in these bytes, which end with their delimiter, or null. */
function decode(wire) {
  const bytes = Buffer.from(wire.slice(0, -1));
  if (bytes.length < 9) return null;
  for (let at = 0, code; at < bytes.length; at += code) [code, bytes[at]] = [bytes[at], 0];
  if (crc(bytes.subarray(1, -2), 16, 0x1021) !== bytes.readUInt16LE(bytes.length - 2)) return null;
  return { type: bytes[1], index: bytes.readUInt32LE(3), payload: bytes.subarray(7, -2) };
}

/** The host's clock runs on while the emulator's lags, so it repeats what a real board would have
 * answered long before. Unless a frame has been damaged, that is no work to burden the board with. */
function isRepeat({ type, index, payload }, run) {
  return type === RESEND || (type === INPUTS && payload.length > 0 && index < run.words % 2 ** 32);
}

/** One direction. While `whole()`, bytes go on only as whole frames, which `pass` may change. */
function lane(queue, whole, pass) {
  let wire = [],
    sent = 0;
  return (bytes) => {
    for (const byte of bytes) {
      wire.push(byte);
      if (!byte) {
        pass(decode(wire), wire, !sent);
      } else if (whole() && wire.length < 256) {
        continue;
      }
      while (sent < wire.length) queue.push(wire[sent++]);
      if (!byte || wire.length >= 256) [wire, sent] = [[], 0];
    }
  };
}

class Cable {
  constructor() {
    this.port = null;
    this.chance = uniforms(2);
    this.buffer = Buffer.alloc(BACKLOG_BYTES);
    this.damage = { inputs: null, states: null, frames: 0 };
    this.heardAt = 0;
    this.unplug();
  }

  /** A Pico's port appears when the board has been enumerated, and goes with a reset. */
  plug() {
    const { O_RDWR, O_NOCTTY } = fs.constants;
    this.port = fs.openSync('/dev/ptmx', O_RDWR | O_NOCTTY);
    const path = execFileSync(options.python, ['-IS', '-c', UNLOCK], {
      stdio: [this.port, 'pipe', 2],
    });
    fs.symlinkSync(path, options.port);
    report('port');
  }

  /** The link goes first, since the terminal's number may at once be given to another program. */
  unplug() {
    fs.rmSync(options.port, { force: true });
    if (this.port !== null) fs.closeSync(this.port);
    Object.assign(this, { port: null, hostPresent: false, run: null, forBoard: [], forHost: [] });
    this.fromHost = lane(
      this.forBoard,
      () => this.run,
      (...frame) => this.passToBoard(...frame),
    );
    this.fromBoard = lane(
      this.forHost,
      () => this.run,
      (...frame) => this.passToHost(...frame),
    );
  }

  get hasRoom() {
    return this.forHost.length < 2 * BACKLOG_BYTES;
  }

  /** Move bytes both ways. True if any came from the host. */
  exchange() {
    if (this.port === null) return false;
    const attempt = (move) => {
      try {
        return move();
      } catch (error) {
        if (error.code === 'EIO') this.hostPresent = false;
        else if (error.code !== 'EAGAIN') throw error;
        return 0;
      }
    };
    // In a run the host's writes must not time out just because the emulator is slow.
    let heard = false;
    while (this.forBoard.length < (this.run ? 256 : 1) * BACKLOG_BYTES) {
      this.hostPresent = true;
      const count = attempt(() => fs.readSync(this.port, this.buffer));
      this.fromHost(this.buffer.subarray(0, count));
      heard ||= count > 0;
      if (count < BACKLOG_BYTES / 2) break;
    }
    if (!this.hostPresent) this.forHost.length = 0;
    if (this.forHost.length)
      this.forHost.splice(
        0,
        attempt(() => fs.writeSync(this.port, Buffer.from(this.forHost))),
      );
    return heard;
  }

  /** Show the host a sign of life while emulated time stands still. */
  pulse() {
    if (!this.forHost.length) this.forHost.push(0);
  }

  /** Spoil or drop the frame in `wire`, if a fault is waiting for it. */
  spoils(frame, wire, kind, type) {
    const { damage, chance } = this;
    let how = frame.type === type && frame.payload.length ? damage[kind] : null;
    if (how) damage[kind] = null;
    else if (damage.frames && chance() < DAMAGED_SHARE && damage.frames--) how = 'corrupt';
    if (how === 'drop') wire.length = 0;
    if (how === 'corrupt')
      wire[Math.floor(chance() * (wire.length - 1))] ^= 1 << Math.floor(chance() * 8);
    if (how) report('damaged', frame.type);
    if (how && this.run) this.run.damaged = true;
    return Boolean(how);
  }

  passToBoard(frame, wire, held) {
    const { run } = this;
    if (!frame) return;
    if (held && run && !run.damaged && isRepeat(frame, run)) return void (wire.length = 0);
    if (held && this.spoils(frame, wire, 'inputs', INPUTS)) return;
    this.heardAt = now();
    if (!run) return;
    if (frame.type === INPUTS && frame.index === run.words % 2 ** 32) {
      run.words += frame.payload.length / 2;
      if (frame.payload.length) run.inputsAt = now();
    }
    if (frame.type === END && frame.index === run.words % 2 ** 32) run.ended = true;
    if ([HELLO, CONFIGURE, STOP].includes(frame.type)) run.ended = true;
    if (frame.type === RESEND) run.askedAt = now();
  }

  passToHost(frame, wire, held) {
    if (!frame) return;
    const { type, index, payload } = frame,
      { run } = this;
    if (held && this.spoils(frame, wire, 'states', STATES)) {
      if (type !== STATES) return;
      if (!run.lost.size) run.askedAt = now();
      run.lost.add(index);
    } else if (type === SETTINGS) {
      const wordSlots = payload.readUInt32LE(4) / payload[40],
        wordNs = wordSlots * payload.readUInt32LE(0) * 8;
      this.run = {
        wordSlots,
        wordNs,
        waits: payload.readUInt32LE(16) > 0,
        words: 0,
        ended: false,
        lost: new Set(),
      };
    } else if (type === STATES && run) {
      const end = index + Math.floor(payload.length / 1.5);
      for (const slot of run.lost) if (slot >= index && slot < end) run.lost.delete(slot);
      if (run.waits && end === Math.round(run.words * run.wordSlots))
        report('answered', (now() - run.inputsAt) / 1e9);
    }
  }

  /** The run would fail if emulated time went on before the host has had its turn. */
  needsHost(runningNs) {
    const { run } = this;
    if (this.forHost.length > BACKLOG_BYTES) return true;
    if (this.forBoard.length) return false;
    const inputsLow = !run.waits && !run.ended && runningNs + INPUT_MARGIN > run.words * run.wordNs;
    const unrepaired = run.lost.size && now() - run.askedAt > REPAIR;
    return inputsLow || unrepaired || Math.min(runningNs, now() - this.heardAt) > QUIET;
  }
}

module.exports = { Cable };
