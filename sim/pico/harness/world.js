// What every part of the harness shares: the options, emulated time, chance and the event log.
'use strict';
const fs = require('node:fs');

const options = JSON.parse(process.argv[2]);

// Each boot has a new chip, whose clock starts from zero.
const time = { epoch: 0, clock: { nanos: 0 } };
const now = () => time.epoch + time.clock.nanos;
function useClock(clock) {
  time.epoch = now();
  time.clock = clock;
}

/** Print "NAME SECONDS VALUE" for whoever started the harness. */
function report(name, value = 0) {
  fs.writeSync(1, `${name} ${(now() / 1e9).toFixed(9)} ${value}\n`);
}

function fail(message) {
  fs.writeSync(2, `harness: ${message}\n`);
  process.exit(1);
}

/** Mulberry32. Each use has its own stream, so that a damaged frame leaves the noise as it was. */
function uniforms(stream) {
  let state = options.seed * 16 + stream;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let bits = Math.imul(state ^ (state >>> 15), state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
}

function gaussians(stream) {
  const uniform = uniforms(stream);
  return () => Math.sqrt(-2 * Math.log(1 - uniform())) * Math.cos(2 * Math.PI * uniform());
}

/** A CRC that is not reflected and starts with all ones. */
function crc(bytes, width, polynomial) {
  let sum = -1 << (32 - width);
  for (const byte of bytes) {
    sum ^= byte << 24;
    for (let bit = 0; bit < 8; bit++)
      sum = (sum << 1) ^ ((sum >> 31) & (polynomial << (32 - width)));
  }
  return sum >>> (32 - width);
}

const readDoubles = (path) => new Float64Array(new Uint8Array(fs.readFileSync(path)).buffer);
const nearestCode = (codes) => Math.max(0, Math.min(4095, Math.round(codes)));

module.exports = {
  MS: 1e6,
  options,
  now,
  useClock,
  report,
  fail,
  uniforms,
  gaussians,
  crc,
  readDoubles,
  nearestCode,
};
