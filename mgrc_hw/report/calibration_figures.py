"""The figures of a calibration's report."""

import math

from mgrc_hw.analysis.identification.fit import LoopFit
from mgrc_hw.report.figures import BLUE, GREY, RED, new_figure, picture, styled
from mgrc_hw.report.page import Picture

SHOWN_TIME_CONSTANTS = 60
MOST_POINTS = 20_000


@styled()
def transfer_curve(fit: LoopFit) -> Picture:
    figure = new_figure(4.4)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[2.6, 1])
    top.plot(fit.curve_input_v, fit.curve_model_v, color=BLUE, label="Mackey-Glass fit")
    top.plot(fit.curve_input_v, fit.curve_measured_v, "o", color=RED, ms=3.5, label="measured")
    top.set_ylabel("settled output (V)")
    top.legend()
    departure_mv = 1e3 * (fit.curve_measured_v - fit.curve_model_v)
    bottom.axhline(0, color=GREY, lw=0.6)
    bottom.plot(fit.curve_input_v, departure_mv, "o-", color=RED, ms=3.5, lw=0.6)
    bottom.set(xlabel="delayed node + gamma · drive + offset (V)", ylabel="measured - fit (mV)")
    return picture(figure, "The node's curve, measured with no shape assumed, beside the fit.")


@styled()
def residual(fit: LoopFit) -> Picture:
    figure = new_figure(4.8)
    top, bottom = figure.subplots(2)
    time_ms, time_constant_s = 1e3 * fit.time_s, fit.parameters["time_constant_s"].value
    shown = fit.time_s - fit.time_s[0] <= SHOWN_TIME_CONSTANTS * (time_constant_s or math.inf)
    top.plot(time_ms[shown], (fit.node_v - fit.residual_v)[shown], color=BLUE, label="model")
    top.plot(time_ms[shown], fit.node_v[shown], ".", color=RED, ms=2.5, label="measured")
    top.set_ylabel("node (V)")
    figure.legend(loc="outside upper left", ncols=2)
    thinned = slice(None, None, math.ceil(len(time_ms) / MOST_POINTS))
    bottom.plot(time_ms[thinned], 1e3 * fit.residual_v[thinned], color=GREY, lw=0.5)
    bottom.set(xlabel="time from the start of the record (ms)", ylabel="measured - model (mV)")
    return picture(figure, "Above: the start of the fitted stretch. Below: what is left, over all.")
