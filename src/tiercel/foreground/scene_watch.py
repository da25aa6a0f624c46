"""Decide on each frame whether the learned background still holds."""

import math
from typing import NamedTuple

from tiercel.foreground.key_view import Comparison, KeyView
from tiercel.foreground.scene_state import SceneState
from tiercel.foreground.settings import SegmenterSettings
from tiercel.foreground.thumbnail import Floats, Thumbnailer
from tiercel.image import Image

_LEARNING_FRAMES = 4
_RESTING_FRAMES, _STEADY_LIGHT_FRAMES, _RETURNED_FRAMES = 10, 2, 3
_LONGEST_LIGHTING_CHANGE = 20

# Logarithms of a gain.
_STEADY_LIGHT, _MILD_LIGHT = 0.01, 0.13
_DRIFT_MEMORY = 0.96

# Shifts in thumbnail cells, each about a 64th of the frame's width.
_CREEP, _LURCH, _JOLT, _WIDEST_SWAY = 0.1, 0.5, 0.6, 1.0
_CREEP_FRAMES, _LEAST_RISE = 4, 0.002
_SWAY_MEMORY, _KEY_RATE = 0.995, 0.02
_STARTLE, _USUAL_RATE = 0.02, 0.05


class Verdict(NamedTuple):
    """What the segmenter should do with a frame."""

    state: SceneState
    reason: str = ""
    restart: bool = False  # this frame is the first of a new background
    gain: float = 1.0  # change of exposure since the last frame that was learned from
    slack: int = 0  # pixels by which the picture may be displaced
    startled: bool = False  # it has just begun to shift, so a new blob is probably not an object


class _Anchor(KeyView):
    """A key view that tells a camera that travels from one that vibrates."""

    def __init__(self, thumbnail: Floats, columns: int, sway: float) -> None:
        super().__init__(thumbnail, columns)
        self.sway = sway  # how far the shift has lately fallen back
        self.frames = 1
        self._shift = self._peak = self._rise = 0.0
        self._rises = 0

    @property
    def creeps(self) -> bool:
        return self._rises >= _CREEP_FRAMES

    def is_left(self, view: Comparison) -> bool:
        """Call once for each frame."""
        shift, sway, rise = view.shift, self.sway, view.shift - self._shift
        # A swing slows down as it goes; a pan does not.
        earlier_rises = self._rises if rise > self._rise / 2 else 0
        self._rises = earlier_rises + 1 if rise > _LEAST_RISE else 0
        self._shift, self._rise = shift, rise
        # A young key may lie at one end of a vibration rather than in its middle.
        room = sway + _JOLT / self.frames
        if shift > min(_LURCH + room / 2 if view.lost else _JOLT + room, _WIDEST_SWAY):
            return True
        self._peak = max(self._peak * _SWAY_MEMORY, shift)
        self.sway = max(sway * _SWAY_MEMORY, self._peak - shift)
        return self.creeps and shift > _CREEP + 2 * sway and not view.lost

    def follow(self, thumbnail: Floats, view: Comparison) -> None:
        """Settle on the middle of a vibration, but do not keep up with a pan."""
        self.frames += 1
        rate = _KEY_RATE if self._rises else max(_KEY_RATE, 1 / self.frames)
        self.learn(thumbnail, view.brightening, rate)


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
        self._waited = self._calm = self._at_home = 0  # frames

    def observe(self, frame: Image, settings: SegmenterSettings) -> Verdict:
        thumbnail, home = self._thumbnailer(frame), self._home
        if home is None:
            return self._restart(thumbnail, 0.0)
        view = home.compare(thumbnail, self._drift)
        moved = home.is_left(view) and settings.detect_camera_motion
        relit = view.relit and settings.detect_lighting
        if self._latest is None:
            if not (moved or relit):
                return self._follow(home, thumbnail, view)
            self._waited = self._at_home = 0
            self._disturbed = self._lighting_change(view) if relit else self._camera_moving(view)
            self._wait_from(thumbnail, home.sway)
            return self._disturbed

        at_home = not (moved or relit) and view.shift < _CREEP + home.sway / 2
        self._at_home = self._at_home + 1 if at_home else 0
        settled = self._has_settled(self._latest, thumbnail, settings)
        # The backdrop can follow a small, even change, and so keep the objects that it holds.
        mild = view.even and abs(view.brightening) < _MILD_LIGHT and not moved
        lighting = self._disturbed.state is SceneState.LIGHTING_CHANGE
        if self._at_home >= _RETURNED_FRAMES or (settled and lighting and mild):
            self._latest, self._drift = None, -view.brightening
            return self._follow(home, thumbnail, view)
        return self._restart(thumbnail, self._latest.sway) if settled else self._disturbed

    def _has_settled(self, latest: _Anchor, thumbnail: Floats, settings: SegmenterSettings) -> bool:
        self._waited += 1
        self._calm += 1
        view = latest.compare(thumbnail)
        if latest.is_left(view) and settings.detect_camera_motion:
            self._disturbed = self._camera_moving(view)
            self._wait_from(thumbnail, latest.sway / 2)
        else:
            latest.follow(thumbnail, view)
        if self._disturbed.state is SceneState.CAMERA_MOVING:
            return self._calm >= _RESTING_FRAMES and not latest.creeps
        if view.relit or abs(view.brightening) > _STEADY_LIGHT:
            self._wait_from(thumbnail, latest.sway)
        return self._calm >= _STEADY_LIGHT_FRAMES or self._waited >= _LONGEST_LIGHTING_CHANGE

    def _wait_from(self, thumbnail: Floats, sway: float) -> None:
        self._latest, self._calm = _Anchor(thumbnail, self._thumbnailer.columns, sway), 0

    def _restart(self, thumbnail: Floats, sway: float) -> Verdict:
        self._home, self._latest = _Anchor(thumbnail, self._thumbnailer.columns, sway), None
        self._drift = 0.0
        return self._learning(1)._replace(restart=True)

    def _follow(self, home: _Anchor, thumbnail: Floats, view: Comparison) -> Verdict:
        home.follow(thumbnail, view)
        self._drift = (self._drift + view.brightening) * _DRIFT_MEMORY
        state, reason = SceneState.STABLE, ""
        if home.frames <= _LEARNING_FRAMES:
            state, reason = self._learning(home.frames)[:2]
        # Near things, and the corners of a turning picture, move further than is typical.
        slack = round(2 * min(view.typical_shift, _JOLT) * self._thumbnailer.cell)
        startled = view.typical_shift > 2 * self._usual_shift + _STARTLE
        self._usual_shift += (view.typical_shift - self._usual_shift) * max(
            _USUAL_RATE, 1 / (home.frames - 1)
        )
        return Verdict(state, reason, False, math.exp(view.brightening), slack, startled)

    def _learning(self, frame: int) -> Verdict:
        progress = f"frame {frame} of {_LEARNING_FRAMES}"
        return Verdict(
            SceneState.LEARNING, f"learning the background, {progress}: keep the camera still"
        )

    def _camera_moving(self, view: Comparison) -> Verdict:
        share = min(view.shift, _WIDEST_SWAY) * self._thumbnailer.cell_share
        return Verdict(
            SceneState.CAMERA_MOVING,
            f"the whole picture has moved by {share:.1%} of its width or more: keep the camera "
            f"still for {_RESTING_FRAMES} frames, or turn detect_camera_motion off if it is fixed",
        )

    def _lighting_change(self, view: Comparison) -> Verdict:
        change = math.expm1(view.brightening + self._drift)
        return Verdict(
            SceneState.LIGHTING_CHANGE,
            f"the picture's brightness has changed by {change:+.0%}: it is relearned when the "
            "light is steady; if this happens often, fix the camera's exposure",
        )
