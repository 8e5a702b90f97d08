// The pins of a board that works by itself: sensors in, and the answer and two signals out.
'use strict';
const { GPIOPinState } = require('rp2040js');
const { options, now, report, gaussians, readDoubles, nearestCode } = require('./world');

const SENSORS = 3,
  REFERENCE_V = 3.3;
const ANSWER = 14,
  SIGNALS = { valid: 15, led: 25 };
const WIDE_CODES = 9; // the width of codes 512, 1536, 2560 and 3584 (erratum RP2040-E11)

const volts = options.sensors ? readDoubles(options.sensors) : new Float64Array(SENSORS);
const rows = volts.length / SENSORS,
  noise = gaussians(1);
let firstAt = null,
  ended = !options.sensors;

/** The first conversion falls in the middle of the first row. */
function convert(channel) {
  firstAt ??= now();
  const row = Math.round(((now() - firstAt) / 1e9) * options.sensor_rate_hz);
  if (row >= rows && !ended) report('sensors-ended', rows);
  ended ||= row >= rows;
  const level = channel < SENSORS ? volts[Math.min(row, rows - 1) * SENSORS + channel] : 0;
  const codes = (level / REFERENCE_V) * 4096 + options.sensor_noise_codes * noise();
  const past = (((codes - 512 + WIDE_CODES / 2) % 1024) + 1024) % 1024;
  const bent =
    Math.max(0, past - WIDE_CODES) * (1024 / (1024 - WIDE_CODES)) - past + WIDE_CODES / 2;
  return nearestCode(codes + Math.min(1, options.nonlinearity) * bent);
}

function attachPins(chip) {
  const { adc } = chip,
    start = adc.onADCRead;
  adc.onADCRead = (channel) => {
    adc.channelValues[channel] = convert(channel);
    start(channel);
  };

  const slice = chip.pwm.channels[ANSWER >> 1],
    write = slice.writeRegister.bind(slice);
  slice.writeRegister = (offset, value) => {
    write(offset, value);
    if (offset === 0x0c && slice.csr & 1 && chip.gpio[ANSWER].functionSelect === 4)
      report('answer', Math.min(1, (slice.cc & 0xffff) / (slice.top + 1)));
  };

  for (const [name, pin] of Object.entries(SIGNALS))
    chip.gpio[pin].addListener((value, last) => {
      if (value === GPIOPinState.High || last === GPIOPinState.High)
        report(name, Number(value === GPIOPinState.High));
    });
}

module.exports = { attachPins };
