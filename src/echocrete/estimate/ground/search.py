"""Find bars by matching the echo of one, at each depth, against every position of a stretch."""

from dataclasses import dataclass

import numpy as np

from echocrete.estimate.ground.line import Stretch
from echocrete.estimate.ground.waves import C

_ROUNDS = 4
_LEAST_SHARE, _SURE_SHARE = 0.22, 0.5  # of the strong bars' match
# Crossing flanks and multiples make weak matches too, so a weak one must be nearly as clean as the best.
_LEAST_COHERENCE, _CLEAN = 0.55, 0.8
_SHADOW_M = 0.045  # what lies this close under a bar cannot be told from its ringing


@dataclass(frozen=True)
class Found:
    """Bars in order along the line; every array is [bar]."""

    x_m: np.ndarray
    depth_m: np.ndarray
    """Of the centre."""
    match: np.ndarray
    """The size of the echo that each explains."""


def echo_weights(time_s: np.ndarray, frequency_hz: float) -> np.ndarray:
    """[time]: mutes the direct wave, whose changes along the line would outweigh the bars."""
    return np.clip(time_s * frequency_hz / 0.8 + 0.1, 0, 1)


def depths_m(time_s: np.ndarray, frequency_hz: float, permittivity: float) -> np.ndarray:
    """The depths to search: a fifth of a period apart, down to the last whose echo the traces hold."""
    speed = C / np.sqrt(permittivity)
    return np.arange(
        0.015, max(speed * (time_s[-1] - 0.7 / frequency_hz) / 2, 0.03), 0.1 * speed / frequency_hz
    )


def _vertex(before: float, at: float, after: float) -> float:
    curvature = before - 2 * at + after
    return float(np.clip((before - after) / (2 * curvature), -0.5, 0.5)) if curvature < 0 else 0.0


class Search:
    """A matched filter for stretches of up to `columns`.

    `echoes` is [depth, offset, time] for offsets 0, 1, 2... columns. It is complex, so that a pulse of any
    phase matches.
    """

    def __init__(self, echoes: np.ndarray, depths: np.ndarray, weights: np.ndarray, columns: int) -> None:
        self.depths, self._weights, self._reach = depths, weights, echoes.shape[1] - 1
        both = np.concatenate([echoes[:, :0:-1], echoes], axis=1) * weights
        self._echoes = (both / np.linalg.norm(both.real, axis=(1, 2), keepdims=True)).astype(np.complex64)
        self._size = 64 * ((columns + 2 * self._reach) // 64 + 1)
        flipped = self._echoes.conj()
        self._spectra = np.ascontiguousarray(np.fft.fft(flipped, self._size, axis=1).transpose(1, 0, 2))
        self._power = (self._echoes.real**2).sum(axis=2)
        envelope = abs(self._echoes)
        self._footprints = envelope > 0.2 * envelope.max(axis=(1, 2), keepdims=True)

    def _peaks(self, score: np.ndarray, free: np.ndarray, apart: int) -> list[tuple[int, int]]:
        """The (column, depth) of each match that is the best within `apart` columns, strongest first."""
        best = score.max(axis=1) * free
        nearby = np.lib.stride_tricks.sliding_window_view(np.pad(best, apart), 2 * apart + 1).max(axis=1)
        columns = np.flatnonzero((best >= nearby) & (best > 0))
        return [(column, int(score[column].argmax())) for column in columns[np.argsort(-best[columns])]]

    def _scales(self, live: np.ndarray) -> np.ndarray:
        """[column, depth]: makes up for the part of an echo that falls on dead columns or beyond the ends."""
        seen = np.lib.stride_tricks.sliding_window_view(live, 2 * self._reach + 1) @ self._power.T
        return np.where(seen > 0.08, 1 / np.sqrt(np.maximum(seen, 0.3)), 0)

    def _scores(self, data: np.ndarray, scales: np.ndarray) -> np.ndarray:
        spectrum = np.fft.fft(data, self._size, axis=0)[:, :, np.newaxis]
        return abs(np.fft.ifft((self._spectra @ spectrum)[:, :, 0], axis=0))[: len(scales)] * scales

    def __call__(self, stretch: Stretch) -> Found:
        """Take the best matches out of the stretch, then look again for those that they hid."""
        reach, count = self._reach, len(stretch.x_m)
        step_m = np.ptp(stretch.x_m) / (count - 1)
        # Column c of the scores is a bar under the stretch's column c - reach.
        live = np.pad(stretch.live, 2 * reach)
        scales, left = self._scales(live), np.zeros((len(live), len(self._weights)), np.float32)
        inner = left[2 * reach : 2 * reach + count]
        inner[:] = stretch.data * self._weights
        free, shadow = np.ones(len(scales), bool), max(1, round(_SHADOW_M / step_m))
        beyond = abs(np.arange(len(scales)) - reach - (count - 1) / 2) > count / 2 - shadow / 2
        bars: list[tuple[float, float, float]] = []
        strong = cleanest = 0.0
        for number in range(_ROUNDS):
            inner[:] = stretch.without_background(inner)
            score, before = self._scores(inner, scales), len(bars)
            if number:
                # At the ends only one flank is seen, which cannot give a depth: take the other bars'.
                usual = np.median([depth for _, depth, _ in bars])
                score[np.ix_(beyond, abs(np.arange(len(self.depths)) - usual) > 1)] = 0
            peaks = [peak for peak in self._peaks(score, free, 2 * shadow) if number or not beyond[peak[0]]]
            if peaks and not number:
                strong = float(np.median([score[peak] for peak in peaks[: 1 + len(peaks) // 4]]))
            for column, depth in (peak for peak in peaks if score[peak] > _LEAST_SHARE * strong):
                window, echo = left[column : column + 2 * reach + 1], self._echoes[depth]
                match = np.vdot(echo, window) * scales[column, depth]
                coherence = abs(match) / (np.linalg.norm(window[self._footprints[depth]]) or 1)
                sure = abs(match) > _SURE_SHARE * strong or beyond[column]
                if coherence < max(_LEAST_COHERENCE, 0 if sure else _CLEAN * min(cleanest, 1)):
                    continue
                cleanest = max(cleanest, coherence)
                window -= (match * scales[column, depth] * echo).real * live[column:][: len(echo), np.newaxis]
                free[max(column - shadow, 0) : column + shadow + 1] = False
                along = _vertex(*score[:, depth].take([column - 1, column, column + 1], mode="clip"))
                down = _vertex(*score[column].take([depth - 1, depth, depth + 1], mode="clip"))
                bars.append((column - reach + along, depth + down, abs(match)))
            if len(bars) == before:
                break
        at, level, match = np.array(sorted(bars)).reshape(-1, 3).T
        x_m = np.interp(at, np.arange(count), stretch.x_m) + step_m * (at - at.clip(0, count - 1))
        return Found(x_m, np.interp(level, np.arange(len(self.depths)), self.depths), match)
