"""Fit the wave model to a stretch: the concrete, the antenna, the pulse and each bar at once.

The pulse is free, and is solved for at every step. The direct wave must hold the same pulse, which fixes time
zero. What is not known has a prior, so the covariance carries it into the permittivity.
"""

from dataclasses import dataclass, replace

import numpy as np

from echocrete.estimate.ground.antennas import Antenna, P, setting_of
from echocrete.estimate.ground.line import Stretch, first_crest
from echocrete.estimate.ground.search import echo_weights
from echocrete.estimate.ground.waves import (
    SAMPLES_A_PERIOD,
    Band,
    Bars,
    C,
    Echo,
    Setting,
    arrival_s,
    direct_wave,
)

SHARED = len(P)
"""Each bar's x, log depth and log strength follow the shared parameters."""
_LEAST_ERROR = 0.006  # of the echoes' norm: no fit is trusted further
_MOST_ERRORS = 200  # nor is its residual taken for more independent errors than this
_NUDGE = 2e-3
_PULSE_PERIODS = (-1.7, 2.0)
_ZERO_ERROR_PERIODS = 0.02


def plain_pulse(band: Band) -> np.ndarray:
    """[frequency]: a pulse of the band, centred on time 0."""
    ratio = band.omega / (2 * np.pi * band.frequency_hz)
    return ratio**2 * np.exp(-(ratio**2))


def leaving_s(band: Band, setting: Setting) -> float:
    """About when the pulse leaves, from the direct wave's arrival."""
    if setting.absorber_s_per_m > 1e-3:
        return -1.3 * setting.separation_m / C
    # Between bare antennas, the wave through the concrete may be the stronger.
    time_s = np.linspace(
        -0.5 / band.frequency_hz, setting.separation_m * setting.permittivity**0.5 / C + 1e-10, 50
    )
    size = abs((direct_wave(band, setting) * plain_pulse(band)) @ np.exp(1j * np.outer(band.omega, time_s)))
    return -float(time_s[first_crest(size)])


def reach_m(frequency_hz: float, depth_m: float) -> float:
    """How far to each side a bar's echo is followed."""
    return max(1.2 * C / frequency_hz, 0.2, 2.5 * depth_m)


def spreading(values: np.ndarray, depth_m: float, offsets_m: np.ndarray) -> np.ndarray:
    """[offset]: how much more a bar's echo fades along its flanks than a line source's."""
    return (1 + (offsets_m / depth_m) ** 2) ** (-values[P.SPREADING] / 2)


def _centre_s(time_s: np.ndarray, amplitude: np.ndarray) -> float:
    """The time of the envelope's peak, as a mean that its top dominates."""
    count = len(time_s)
    spectrum = np.fft.rfft(amplitude, 2 * count) * np.exp(-((np.arange(count + 1) / (0.7 * count)) ** 4))
    weights = abs(np.fft.ifft(spectrum, 2 * count))[:count] ** 8
    return float(weights @ time_s / weights.sum())


def _footprint(stretch: Stretch, band: Band, values: np.ndarray, leaves_s: float) -> np.ndarray:
    """[column, time]: 1 along the bars' hyperbolas and 0 away from them, to leave other things out."""
    setting, mask = setting_of(values), np.zeros((len(stretch.x_m), len(band.time_s)))
    for x_m, depth, _ in values[SHARED:].reshape(-1, 3):
        offsets_m, depth_m = stretch.x_m - x_m, np.exp(depth)
        centre_s = arrival_s(setting, depth_m, offsets_m) + leaves_s
        periods = (band.time_s - centre_s[:, np.newaxis]) * band.frequency_hz
        near = np.clip(4 - 4 * abs(offsets_m) / reach_m(band.frequency_hz, depth_m), 0, 1)
        mask = np.maximum(mask, np.clip(2.3 - abs(periods) / 0.6, 0, 1) * near[:, np.newaxis])
    return mask


@dataclass(frozen=True)
class Solution:
    """A stretch's fit."""

    antenna: Antenna
    values: np.ndarray
    covariance: np.ndarray
    taps_s: np.ndarray
    taps: np.ndarray
    """The pulse's amplitudes at `taps_s`."""
    measured: np.ndarray
    """[column, time]: the echoes as fitted, weighted and without background. So is `modelled`."""
    modelled: np.ndarray
    misfit: float
    """What the model leaves of the echoes, as a share of their norm."""
    direct_misfit: float
    contrast: float
    """The modelled echoes' peak over the scatter that lies around them."""
    trusted: np.ndarray
    """[time]: the `trust` that the fit was given."""

    @property
    def setting(self) -> Setting:
        return setting_of(self.values)

    @property
    def bars(self) -> np.ndarray:
        """[bar, 3]: x, log depth and log strength."""
        return self.values[SHARED:].reshape(-1, 3)

    @property
    def unshielded(self) -> bool:
        """Whether the fit has done away with its antenna's shield, which points to a bare source."""
        return bool(self.values[P.ABSORBER] < self.antenna.mean[P.ABSORBER] - 1.0)

    @property
    def badness(self) -> float:
        """Like a chi-square, for comparing antennas: the misfit, and the strain on the priors."""
        free = self.antenna.spread > 0
        pulls = (self.values[:SHARED] - self.antenna.mean)[free] / self.antenna.spread[free]
        return float(
            _MOST_ERRORS * np.log(np.hypot(self.misfit, 0.08)) + pulls @ pulls + 40 * self.unshielded
        )

    @property
    def zero_s(self) -> float:
        """When the pulse's centre leaves the transmitter, from the direct wave's arrival."""
        return _centre_s(self.taps_s, self.taps)

    @property
    def trust(self) -> np.ndarray:
        """[time]: 1, or less where the model leaves much, as of bars' shadows on the slab's bottom."""
        kernel = np.hanning(SAMPLES_A_PERIOD + 3)
        left, whole = (
            np.convolve((a**2).sum(axis=0), kernel, "same")
            for a in (self.measured - self.modelled, self.modelled)
        )
        late = np.arange(len(left)) > whole.argmax()
        return (
            np.minimum.accumulate(np.where(late, np.minimum(1, 2 * left[whole.argmax()] / (left + 1e-30)), 1))
            * self.trusted
        )

    def pulse(self, band: Band) -> np.ndarray:
        """The pulse's spectrum at a band's frequencies."""
        return np.exp(-1j * np.outer(band.omega, self.taps_s)) @ self.taps


@dataclass(frozen=True)
class _Waves:
    values: np.ndarray
    bars: Bars
    each: list[Echo]
    echoes: np.ndarray
    """Of all bars together, [column, frequency]."""
    direct: np.ndarray


@dataclass(frozen=True)
class _State:
    """Waves with the pulse that suits them best. `residual` is the samples', then the pulse's prior."""

    waves: _Waves
    design: np.ndarray
    taps: np.ndarray
    residual: np.ndarray
    pulls: np.ndarray

    @property
    def cost(self) -> float:
        return float(self.residual @ self.residual + self.pulls @ self.pulls)


class _Problem:
    def __init__(
        self, stretch: Stretch, band: Band, antenna: Antenna, start: np.ndarray, trust: np.ndarray
    ) -> None:
        self.stretch, self.band, self.antenna = stretch, band, antenna
        bars = start[SHARED:].reshape(-1, 3)
        self.mean = np.r_[antenna.mean, (bars * [1, 1, 0]).ravel()]
        # A bar beyond the ends shows too little to move far in depth.
        depth = np.where((bars[:, 0] < stretch.x_m[0]) | (bars[:, 0] > stretch.x_m[-1]), 0.15, 0.7)
        self.spread = np.r_[
            antenna.spread, np.c_[0 * depth + 0.03, depth, 0 * depth + antenna.strength].ravel()
        ]
        self.free = np.flatnonzero(self.spread)
        self.start = np.where(self.spread > 0, start, self.mean)
        # x is in metres, where the rest are logarithms or periods.
        self.units = np.r_[np.ones(SHARED), np.tile([0.05, 1, 1], len(bars))]
        self.near = [abs(stretch.x_m - x) < reach_m(band.frequency_hz, np.exp(z)) for x, z, _ in bars]

        periods = np.arange(*_PULSE_PERIODS, 1 / SAMPLES_A_PERIOD)
        leaves_s = leaving_s(band, setting_of(self.start))
        self.taps_s = leaves_s + periods / band.frequency_hz
        self.basis = np.exp(-1j * np.outer(band.omega, self.taps_s))
        self.likely = np.exp(-(((periods - 0.1) / 0.9) ** 2)) + 0.02  # a pulse dies away
        self.tap_errors = np.full(len(periods), np.inf)

        self.weights = echo_weights(band.time_s, band.frequency_hz)
        self.mask = _footprint(stretch, band, self.start, leaves_s) * trust
        self.measured = stretch.without_background(stretch.data * self.weights) * self.mask
        self.gate = np.exp(-(((band.time_s * band.frequency_hz + 0.1) / 0.8) ** 4))
        self.share = stretch.live / stretch.live.sum()
        self.direct = self.share @ stretch.data * self.gate
        self.errors = 0.1 * np.array([np.linalg.norm(self.measured), np.linalg.norm(self.direct)])

    def _echo(self, bars: Bars, values: np.ndarray, number: int) -> Echo:
        """One bar's echo at every column."""
        x_m, depth, strength = values[SHARED + 3 * number :][:3]
        near, shape = self.near[number], (len(self.share), len(self.basis))
        offsets_m = self.stretch.x_m[near] - x_m
        echo = bars.echo(np.exp(depth), offsets_m)
        scale = np.exp(strength) * spreading(values, np.exp(depth), offsets_m)
        spectrum, currents = np.zeros(shape, np.complex64), np.zeros((shape[1], 2, shape[0]), np.complex64)
        spectrum[near], currents[:, :, near] = (
            echo.spectrum * scale[:, np.newaxis],
            echo.currents * scale**0.5,
        )
        return replace(echo, spectrum=spectrum, currents=currents)

    def _direct(self, values: np.ndarray) -> np.ndarray:
        gain, phase, delay = values[P.DIRECT_GAIN : SHARED]
        turn = gain + 1j * phase - 1j * (self.band.omega / self.band.frequency_hz - 2 * np.pi) * delay
        return direct_wave(self.band, setting_of(values)) * np.exp(turn)

    def _together(self, bars: Bars, values: np.ndarray, each: list[Echo]) -> np.ndarray:
        x_m, depth, _ = values[SHARED:].reshape(-1, 3).T
        sent, heard = (np.stack([echo.currents[:, end] for echo in each], axis=1) for end in (0, 1))
        between = bars.between(x_m, np.exp(depth), each).astype(np.complex64)
        return sum((echo.spectrum for echo in each), (heard * (between @ sent)).sum(axis=1).T)

    def waves(self, values: np.ndarray) -> _Waves:
        bars = Bars(self.band, setting_of(values))
        each = [self._echo(bars, values, i) for i in range(len(self.near))]
        return _Waves(values, bars, each, self._together(bars, values, each), self._direct(values))

    def _rows(self, echoes: np.ndarray, direct: np.ndarray, pulses: np.ndarray) -> np.ndarray:
        """[row, pulse]: the echoes' samples, then the direct wave's, each over its error."""
        synthesis = self.band.synthesis[:, :, np.newaxis] * pulses[:, np.newaxis]
        weighted = (synthesis * (self.weights / self.errors[0])[:, np.newaxis]).reshape(len(pulses), -1)
        flat = self.stretch.without_background(np.c_[echoes.real, -echoes.imag])
        samples = (flat @ np.r_[weighted.real, weighted.imag]).reshape(self.mask.size, -1)
        first = np.tensordot(direct + self.share @ echoes, synthesis, 1).real
        return np.r_[samples * self.mask.reshape(-1, 1), first * (self.gate / self.errors[1])[:, np.newaxis]]

    def _zero_pull(self, taps: np.ndarray) -> float:
        if self.antenna.zero_s is None:
            return 0.0
        return (
            (self.antenna.zero_s - _centre_s(self.taps_s, taps))
            * self.band.frequency_hz
            / _ZERO_ERROR_PERIODS
        )

    def state(self, waves: _Waves) -> _State:
        design = np.r_[self._rows(waves.echoes, waves.direct, self.basis), np.diag(1 / self.tap_errors)]
        target = np.r_[self.measured.ravel() / self.errors[0], self.direct / self.errors[1], 0 * self.taps_s]
        taps = _least_squares(design, target)
        pulls = np.r_[(self.mean - waves.values)[self.free] / self.spread[self.free], self._zero_pull(taps)]
        return _State(waves, design, taps, target - design @ taps, pulls)

    def _change(self, waves: _Waves, index: int, nudge: float) -> tuple[np.ndarray, np.ndarray]:
        """How the echoes and the direct wave change with one parameter."""
        values = waves.values.copy()
        values[index] += nudge
        if index <= P.SPREADING:
            moved = self.waves(values)
            return moved.echoes - waves.echoes, moved.direct - waves.direct
        if index < SHARED:
            return 0 * waves.echoes, self._direct(values) - waves.direct
        each, number = waves.each.copy(), (index - SHARED) // 3
        each[number] = self._echo(waves.bars, values, number)
        return self._together(waves.bars, values, each) - waves.echoes, 0 * waves.direct

    def slopes(self, state: _State) -> np.ndarray:
        """[free parameter, row]: the slopes of the residual and the pulls, with the pulse following."""
        pulse, nudges = (self.basis @ state.taps)[:, np.newaxis], _NUDGE * self.units
        slopes = np.zeros((len(self.free), len(state.residual)))
        for row, i in zip(slopes, self.free.tolist(), strict=True):
            row[: -len(state.taps)] = (
                self._rows(*self._change(state.waves, i, nudges[i]), pulse)[:, 0] / nudges[i]
            )
        following = _least_squares(state.design, slopes.T).T
        small = 1e-5 * abs(state.taps).max() / abs(following).max()
        zero = [
            (self._zero_pull(state.taps + small * change) - state.pulls[-1]) / small for change in following
        ]
        return np.c_[slopes - following @ state.design.T, np.diag(1 / self.spread[self.free]), zero]

    def left(self, state: _State) -> tuple[np.ndarray, float, float]:
        """What the fit leaves of the echoes, [column, time], and `Solution`'s two misfits."""
        left = state.residual[: self.mask.size].reshape(self.mask.shape) * self.errors[0]
        direct = np.linalg.norm(state.residual[left.size : -len(state.taps)]) * self.errors[1]
        return (
            left,
            float(np.linalg.norm(left) / np.linalg.norm(self.measured)),
            float(direct / np.linalg.norm(self.direct)),
        )

    def reweigh(self, state: _State, slopes: np.ndarray | None) -> None:
        """Set the errors from what the fit leaves.

        Clutter and faults of the model are far from white. So the echoes' error is how far the residual would
        move the permittivity if it lay elsewhere along the line.
        """
        left, _, direct_misfit = self.left(state)
        variance = (left**2).sum() / 30
        if slopes is not None:
            own = slopes[self.free >= SHARED].T
            lever = (slopes[0] - own @ _least_squares(own, slopes[0]))[: left.size].reshape(left.shape)
            moves = np.fft.ifft((np.fft.fft(left, axis=0) * np.fft.fft(lever, axis=0).conj()).sum(axis=1))
            variance = max(2 * (moves.real**2).mean() / (lever**2).sum(), (left**2).sum() / _MOST_ERRORS)
        self.errors = np.array(
            [
                np.sqrt(variance + _LEAST_ERROR**2 * (self.measured**2).sum()),
                np.hypot(direct_misfit, self.antenna.direct_misfit) * np.linalg.norm(self.direct) / 2,
            ]
        )
        self.tap_errors = abs(state.taps).max() * self.likely


def _least_squares(design: np.ndarray, target: np.ndarray) -> np.ndarray:
    normal = design.T @ design
    return np.linalg.solve(normal + 1e-8 * np.diag(normal.diagonal()), design.T @ target)


def solve(
    stretch: Stretch, band: Band, antenna: Antenna, start: np.ndarray, steps: int, trust: np.ndarray
) -> Solution:
    """Fit the bars in `start` by damped Gauss-Newton steps, until one is small beside the errors."""
    problem = _Problem(stretch, band, antenna, start, trust)
    state, slopes, free = problem.state(problem.waves(problem.start)), None, problem.free
    for number in range(steps):
        problem.reweigh(state, slopes)
        state = problem.state(state.waves)
        slopes = problem.slopes(state)
        step = np.zeros(len(start))
        step[free] = _least_squares(slopes.T, np.r_[state.residual, state.pulls])
        size = np.linalg.norm(step[free] @ slopes)
        step /= max(1, abs(step / problem.units).max() / 0.6)
        for shrink in (1, 0.4, 0.15):
            trial = problem.state(problem.waves(state.waves.values + shrink * step))
            if improved := trial.cost < state.cost:
                state = trial
                break
        if number and (size < 0.4 or not improved):
            break
    assert slopes is not None
    covariance = np.zeros((len(start),) * 2)
    covariance[np.ix_(free, free)] = np.linalg.inv(slopes @ slopes.T)
    left, misfit, direct_misfit = problem.left(state)
    modelled = problem.measured - left
    around = stretch.without_background(stretch.data * problem.weights) * (1 - problem.mask) + left
    rows = abs(modelled).max(axis=0) > 0.5 * abs(modelled).max()
    contrast = float(abs(modelled).max() / (1.48 * np.median(abs(around[np.ix_(stretch.live, rows)]))))
    fitted = state.waves.values, covariance, problem.taps_s, state.taps
    return Solution(antenna, *fitted, problem.measured, modelled, misfit, direct_misfit, contrast, trust)
