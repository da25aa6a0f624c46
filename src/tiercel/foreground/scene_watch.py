"""Decide on each frame whether the learned background still holds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tiercel.foreground.fine_detail import FineDetail
from tiercel.foreground.key_view import Comparison, KeyView
from tiercel.foreground.scene_state import SceneState
from tiercel.foreground.settings import SegmenterSettings
from tiercel.foreground.thumbnail import Floats, Thumbnailer
from tiercel.image import Image

# Counts of frames.
_LEARNING = 4
_RESTING, _STEADY_LIGHT, _RETURNED = 10, 2, 3  # each of these ends a disturbance
_LONGEST_LIGHTING_CHANGE = 20
_CREEPING = 4
_DETAIL_LIFE = 32

# Logarithms of a gain.
_FLICKER, _MILD_CHANGE = 0.01, 0.13

# Shifts in thumbnail cells, each about a 64th of the frame's width.
_LEAST_RISE, _STARTLE, _CREEP, _LURCH, _JOLT, _WIDEST_SWAY = 0.002, 0.001, 0.1, 0.5, 0.6, 1.0

_DOUBTFUL_CELLS = 16

# Shares for each frame.
_KEY_RATE, _USUAL_SHIFT_RATE, _DRIFT_KEPT, _SWAY_KEPT = 0.02, 0.05, 0.96, 0.995


class Verdict(NamedTuple):
    """What the segmenter should do with a frame."""

    state: SceneState
    reason: str = ""
    restart: bool = False  # this frame is the first of a new background
    gain: float = 1.0  # change of exposure since the last frame that was learned from
    slack: int = 0  # pixels by which the picture may be displaced
    doubtful_area: int = (
        0  # pixels; a smaller blob that is new comes of a shift that has just begun
    )


@dataclass
class _Sight:
    """One frame, for as long as it is being observed."""

    frame: Image
    thumbnail: Floats
    columns: int

    @cached_property
    def detail(self) -> FineDetail:
        return FineDetail(self.frame)


class _Anchor:
    """A remembered view that tells a camera that travels from one that vibrates."""

    def __init__(self, sight: _Sight, sway: float) -> None:
        self._key, self._detail = KeyView(sight.thumbnail, sight.columns), sight.detail
        self.sway = sway  # how far the shift has lately fallen back
        self.frames = 1
        self._shift = self._peak = self._rise = 0.0
        self._rises = 0

    @property
    def creeps(self) -> bool:
        return self._rises >= _CREEPING

    def compare(self, sight: _Sight, drift: float = 0.0) -> tuple[Comparison, bool]:
        """Also says whether the camera has left this view. Call it once for each frame."""
        view = self._key.compare(sight.thumbnail, drift)
        if view.lost and view.shift > _LURCH and self._detail.is_in_place(sight.detail):
            view = view._replace(shift=0.0, typical_shift=0.0)
        shift, sway, rise = view.shift, self.sway, view.shift - self._shift
        # A swing slows down as it goes; a pan does not.
        earlier_rises = self._rises if rise > self._rise / 2 else 0
        self._rises = earlier_rises + 1 if rise > _LEAST_RISE else 0
        self._shift, self._rise = shift, rise
        # A young key may lie at one end of a vibration rather than in its middle.
        room = sway + _JOLT / self.frames
        if shift > min(_LURCH + room / 2 if view.lost else _JOLT + room, _WIDEST_SWAY):
            return view, True
        self._peak = max(self._peak * _SWAY_KEPT, shift)
        self.sway = max(sway * _SWAY_KEPT, self._peak - shift)
        return view, self.creeps and shift > _CREEP + 2 * sway and not view.lost

    def follow(self, sight: _Sight, view: Comparison) -> None:
        """Settle on the middle of a vibration, but do not keep up with a pan."""
        self.frames += 1
        rate = _KEY_RATE if self._rises else max(_KEY_RATE, 1 / self.frames)
        self._key.learn(sight.thumbnail, view.brightening, rate)
        if self.frames % _DETAIL_LIFE == 0:
            self._detail = sight.detail


class SceneWatch:
    """Watches frames of one shape.

    After a disturbance it waits. If the old view returns, the old background serves again; if a
    new view settles, it asks for a restart.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._thumbnailer = Thumbnailer(shape)
        self._home: _Anchor | None = None  # the view that the background was learned from
        self._latest: _Anchor | None = None  # during a disturbance, the view when it last changed
        self._disturbed = Verdict(SceneState.LEARNING)
        self._drift = self._usual_shift = 0.0
        self._waited = self._at_home = 0  # frames

    def observe(self, frame: Image, settings: SegmenterSettings) -> Verdict:
        sight, home = _Sight(frame, self._thumbnailer(frame), self._thumbnailer.columns), self._home
        if home is None:
            return self._restart(sight, 0.0)
        view, moved = home.compare(sight, self._drift)
        moved &= settings.detect_camera_motion
        relit = view.relit and settings.detect_lighting
        if self._latest is None:
            if not (moved or relit):
                return self._follow(home, sight, view)
            self._latest, self._waited, self._at_home = _Anchor(sight, home.sway), 0, 0
            self._disturbed = self._lighting_change(view) if relit else self._camera_moving(view)
            return self._disturbed

        at_home = not (moved or relit) and view.shift < _CREEP + home.sway / 2
        self._at_home = self._at_home + 1 if at_home else 0
        settled = self._has_settled(self._latest, sight, settings)
        # The backdrop can follow a small, even change, and so keep the objects that it holds.
        mild = view.even and abs(view.brightening) < _MILD_CHANGE and not moved
        lighting = self._disturbed.state is SceneState.LIGHTING_CHANGE
        if self._at_home >= _RETURNED or (settled and lighting and mild):
            self._latest, self._drift = None, -view.brightening
            return self._follow(home, sight, view)
        return self._restart(sight, self._latest.sway) if settled else self._disturbed

    def _has_settled(self, latest: _Anchor, sight: _Sight, settings: SegmenterSettings) -> bool:
        self._waited += 1
        view, moved = latest.compare(sight)
        if moved and settings.detect_camera_motion:
            self._latest, self._disturbed = (
                _Anchor(sight, latest.sway / 2),
                self._camera_moving(view),
            )
            return False
        latest.follow(sight, view)
        if self._disturbed.state is SceneState.CAMERA_MOVING:
            return latest.frames > _RESTING and not latest.creeps
        if view.relit or abs(view.brightening) > _FLICKER:
            latest = self._latest = _Anchor(sight, latest.sway)
        return latest.frames > _STEADY_LIGHT or self._waited >= _LONGEST_LIGHTING_CHANGE

    def _restart(self, sight: _Sight, sway: float) -> Verdict:
        self._home, self._latest, self._drift = _Anchor(sight, sway), None, 0.0
        return Verdict(SceneState.LEARNING, _learning_reason(1), restart=True)

    def _follow(self, home: _Anchor, sight: _Sight, view: Comparison) -> Verdict:
        shift = view.typical_shift
        startled = shift > 2 * self._usual_shift + _STARTLE
        self._usual_shift += (shift - self._usual_shift) * max(_USUAL_SHIFT_RATE, 1 / home.frames)
        self._drift = (self._drift + view.brightening) * _DRIFT_KEPT
        home.follow(sight, view)
        state, reason = SceneState.STABLE, ""
        if home.frames <= _LEARNING:
            state, reason = SceneState.LEARNING, _learning_reason(home.frames)
        # Near things, and the corners of a turning picture, move further than is typical.
        slack = round(2 * min(shift, _JOLT) * self._thumbnailer.cell)
        doubtful_area = _DOUBTFUL_CELLS * self._thumbnailer.cell**2 if startled else 0
        return Verdict(state, reason, False, math.exp(view.brightening), slack, doubtful_area)

    def _camera_moving(self, view: Comparison) -> Verdict:
        share = min(view.shift, _WIDEST_SWAY) * self._thumbnailer.cell_share
        return Verdict(
            SceneState.CAMERA_MOVING,
            f"the whole picture has moved by {share:.1%} of its width or more: keep the camera "
            f"still for {_RESTING} frames, or turn detect_camera_motion off if it is fixed",
        )

    def _lighting_change(self, view: Comparison) -> Verdict:
        change = math.expm1(view.brightening + self._drift)
        return Verdict(
            SceneState.LIGHTING_CHANGE,
            f"the light on the whole picture has changed (brightness {change:+.0%}): it is "
            "relearned once steady; if this is frequent, fix the exposure and white balance",
        )


def _learning_reason(frame: int) -> str:
    return f"learning the background, frame {frame} of {_LEARNING}: keep the camera still"
