"""What the segmenter reports, on drawn scenes."""

import cv2
import numpy as np
import pytest

from tiercel.box import Box
from tiercel.errors import ExecutorError, FrameError, SettingError
from tiercel.foreground import backdrop, blobs, cpu, key_view, thumbnail
from tiercel.foreground.scene_state import SceneState
from tiercel.foreground.segmenter import ForegroundSegmenter
from tiercel.foreground.settings import SegmenterSettings
from tiercel.foreground.working_size import MAX_BOXES
from tiercel.realtime.clock import StageClock

HEIGHT, WIDTH = 240, 320
RED = (20, 20, 230)
SQUARE = Box(100, 80, 40, 50)
STABLE, MOVING, RELIT = SceneState.STABLE, SceneState.CAMERA_MOVING, SceneState.LIGHTING_CHANGE


def texture(seed=0):
    field = cv2.GaussianBlur(np.random.default_rng(seed).random((HEIGHT, WIDTH, 3)), (0, 0), 3)
    return cv2.normalize(field, None, 60, 190, cv2.NORM_MINMAX, cv2.CV_8U)


ROOM, PLAIN = texture(), np.full((HEIGHT, WIDTH, 3), (120, 130, 140), np.uint8)
NOISE = np.random.default_rng(1).normal(0, 2, (17, HEIGHT, WIDTH, 3)).round().astype(np.int8)
colour_and_grey = pytest.mark.parametrize("grey", [False, True], ids=["colour", "grey"])


def area(box):
    x, y, width, height = map(int, box)
    return np.s_[y : y + height, max(x, 0) : max(x + width, 0)]


def drawn(picture, box=SQUARE, colour=RED):
    picture = picture.copy()
    picture[area(box)] = colour
    return picture


def walker(step):
    return Box(10 + 3 * step, 150, 30, 40)


def warped(picture, x=0.0, y=0.0, degrees=0.0, zoom=1.0):
    matrix = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), degrees, zoom)
    matrix[:, 2] += x, y
    return cv2.warpAffine(picture, matrix, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)


class Camera:
    """Adds sensor noise to pictures and segments them. It starts with `first` learned."""

    def __init__(self, first=ROOM, grey=False, frames=30, **changes):
        self.segmenter, self.grey, self.count = ForegroundSegmenter(**changes), grey, 0
        self.film([first] * frames)

    def see(self, picture):
        self.count += 1
        frame = cv2.add(picture, NOISE[self.count % len(NOISE)], dtype=cv2.CV_8U)
        frame = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) if self.grey else frame
        result = self.segmenter.apply(frame)
        assert (result.state is STABLE) == (result.reason == "")
        assert result.state is STABLE or not (result.boxes or result.mask.any())
        return result

    def film(self, pictures):
        return [self.see(picture) for picture in pictures]


def is_only(result, box, within=1):
    return len(result.boxes) == 1 and np.allclose(result.boxes[0], box, atol=within)


def states(results):
    return {result.state for result in results}


def test_it_learns_first_and_then_finds_nothing_in_a_still_scene():
    results = Camera(frames=0).film([ROOM] * 20)
    assert results[0].state is SceneState.LEARNING
    assert states(results[5:]) == {STABLE}
    assert not any(result.mask.any() for result in results)


@colour_and_grey
@pytest.mark.parametrize("precision", [16, 32])
def test_an_object_is_one_solid_box_despite_holes_and_speckle(grey, precision):
    picture = drawn(ROOM, colour=(250, 240, 230))
    picture[95:110, 112:127] = ROOM[95:110, 112:127]
    picture[np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.03] = 255
    result = Camera(grey=grey, precision=precision).see(picture)
    assert is_only(result, SQUARE, within=2)
    assert result.mask[82:128, 102:138].all()
    assert set(np.unique(result.mask)) == {0, 255}


def test_boxes_come_largest_first_and_small_ones_are_dropped():
    small, large = Box(20, 20, 8, 8), Box(200, 150, 60, 60)
    picture = drawn(drawn(drawn(ROOM), small), large)
    assert Camera().see(picture).boxes == (large, SQUARE, small)
    assert Camera(min_area=100).see(picture).boxes == (large, SQUARE)


def test_the_number_of_boxes_is_bounded():
    camera, picture = Camera(PLAIN, detect_lighting=False), PLAIN.copy()
    picture[np.ix_(np.arange(HEIGHT) % 14 < 6, np.arange(WIDTH) % 14 < 6)] = RED
    assert len(camera.see(picture).boxes) == MAX_BOXES


def test_a_shadow_is_left_out_unless_wanted():
    picture = drawn(ROOM)
    picture[110:130, 140:220] = picture[110:130, 140:220] * 0.7
    assert is_only(Camera().see(picture), SQUARE, within=2)
    assert is_only(Camera(detect_shadows=False).see(picture), Box(100, 80, 120, 50))


@pytest.mark.parametrize("one_channel", [True, False])
def test_without_colour_a_dark_object_is_not_taken_for_a_shadow(one_channel):
    wall = np.full((HEIGHT, WIDTH) if one_channel else (HEIGHT, WIDTH, 3), 160, np.uint8)
    segmenter = ForegroundSegmenter()
    for _ in range(20):
        segmenter.apply(wall)
    assert segmenter.apply(drawn(wall, colour=120)).boxes == (SQUARE,)


def test_a_slow_object_stays_whole():
    camera = Camera(frames=100)
    for step in range(120):
        box = Box(20 + step // 2, 80, 60, 50)
        assert is_only(camera.see(drawn(ROOM, box)), box)
    assert cv2.absdiff(camera.segmenter.background(), ROOM).max() < 20


def test_a_parked_object_joins_the_background_and_leaves_no_ghost():
    camera = Camera(history=30)
    results = camera.film([drawn(ROOM)] * 70)
    assert is_only(results[20], SQUARE)
    assert not results[-1].boxes
    assert not camera.film([ROOM] * 3)[-1].boxes


def test_a_frozen_model_never_takes_in_an_object():
    camera = Camera(history=30)
    camera.segmenter.configure(learning_rate=0)
    assert is_only(camera.film([drawn(ROOM)] * 70)[-1], SQUARE)


@colour_and_grey
def test_an_object_in_the_first_frame_leaves_no_ghost(grey):
    results = Camera(grey=grey, frames=0).film(drawn(ROOM, walker(n), 255) for n in range(40))
    assert all(is_only(results[step], walker(step)) for step in range(20, 40))


LIGHTS = {
    "brighter": (1.3, 0, 1),
    "darker": (0.5, 0, 1),
    "slightly brighter": (1.12, 0, 1),
    "slightly darker": (0.88, 0, 1),
    "offset": (1, 30, 1),
    "ramp": (0.6, 0, 10),
}


@colour_and_grey
@pytest.mark.parametrize("scene", [ROOM, PLAIN], ids=["textured", "plain"])
@pytest.mark.parametrize("light", LIGHTS)
def test_a_change_of_lighting_is_flagged_and_relearned(light, scene, grey):
    gain, offset, frames = LIGHTS[light]
    camera = Camera(scene, grey)
    shares = np.minimum(np.arange(1, frames + 10) / frames, 1)
    lit = [cv2.convertScaleAbs(scene, alpha=1 + (gain - 1) * s, beta=offset * s) for s in shares]
    results = camera.film(lit)
    assert RELIT in states(results[:3])
    assert MOVING not in states(results)
    assert not any(result.boxes for result in results)
    assert results[-1].state is STABLE
    assert is_only(camera.see(drawn(lit[-1], colour=0)), SQUARE)


def test_a_change_of_the_lights_colour_is_flagged():
    results = Camera().film([(ROOM * (0.8, 1, 1.2)).astype(np.uint8)] * 10)
    assert (results[0].state, results[-1].state) == (RELIT, STABLE)
    assert not any(result.boxes for result in results)


def test_slowly_drifting_exposure_is_followed_without_a_flag():
    camera = Camera()
    for step in range(120):
        result = camera.see(cv2.convertScaleAbs(drawn(ROOM), alpha=0.998**step))
        assert result.state is STABLE
        assert step > 20 or is_only(result, SQUARE)
    assert len(result.boxes) <= 1


MOVES = {
    "fast pan": {"x": 6},
    "pan": {"x": 1},
    "slow pan": {"x": 0.2},
    "tilt": {"y": 1},
    "roll": {"degrees": 0.3},
    "forward": {"zoom": 0.005},
}


@colour_and_grey
@pytest.mark.parametrize("move", MOVES)
def test_a_moving_camera_is_flagged_and_recovers_at_rest(move, grey):
    camera, ((name, speed),) = Camera(grey=grey), MOVES[move].items()
    views = [warped(ROOM, **{name: (name == "zoom") + speed * step}) for step in range(1, 30)]
    moving, resting = camera.film(views), camera.film([views[-1]] * 20)
    assert states(moving[0 if move == "fast pan" else 5 :]) == {MOVING}
    assert not any(result.boxes for result in moving + resting)
    assert is_only(camera.see(drawn(views[-1], colour=255)), SQUARE)


def test_after_a_bump_the_old_background_serves_again():
    camera = Camera()
    results = camera.film([warped(ROOM, 8)] * 2 + [drawn(ROOM)] * 3)
    assert results[0].state is MOVING
    assert is_only(results[-1], SQUARE)


def test_the_checks_can_be_turned_off():
    camera = Camera(detect_lighting=False, detect_camera_motion=False)
    assert states(camera.film([ROOM // 2, warped(ROOM, 20), texture(5)])) == {STABLE}


@pytest.mark.parametrize("pixels", [1, 2])
def test_vibration_is_not_camera_movement(pixels):
    camera, rng = Camera(), np.random.default_rng(0)
    for step in range(60):
        shake = rng.uniform(-pixels, pixels, 2)
        result = camera.see(warped(drawn(ROOM, walker(step)), *shake))
        assert result.state is STABLE
        assert step < 20 or is_only(result, walker(step), within=pixels + 2)


@colour_and_grey
@pytest.mark.parametrize("scene", [ROOM, PLAIN], ids=["textured", "plain"])
@pytest.mark.parametrize("size", [(160, 240), (226, 170)], ids=["tall", "wide"])
def test_an_object_half_as_large_as_the_frame_is_an_object(size, scene, grey):
    camera, pattern = Camera(scene, grey), texture(3) // (5, 5, 3)
    for x in range(8 - size[0], WIDTH - 8, 8):
        covered, picture = area(Box(x, (HEIGHT - size[1]) // 2, *size)), scene.copy()
        picture[covered] = np.roll(pattern, x, axis=1)[covered]
        result = camera.see(picture)
        assert result.state is STABLE
        assert result.mask[covered].mean() > 240


@pytest.mark.parametrize("downscale", [1, 2, 3])
def test_ignored_pixels_are_never_reported(downscale, tmp_path):
    left_half = np.zeros((6, 8), np.uint8)
    left_half[:, :4] = 1
    cv2.imwrite(str(tmp_path / "mask.png"), left_half)
    picture = drawn(drawn(ROOM), Box(200, 60, 80, 80))
    camera = Camera(downscale=downscale, ignore_mask=tmp_path / "mask.png")
    camera.segmenter.configure(ignore_boxes="230,90,10,10; 260 -5 900 900")
    result = camera.see(picture)
    assert is_only(result, Box(200, 60, 60, 80), within=2 * (downscale - 1))
    assert not result.mask[:, :160].any()
    assert not result.mask[90:100, 230:240].any()


@pytest.mark.parametrize(
    "text", ["1,2,3,4;5,6,7.5,8", "[(1, 2, 3, 4), (5, 6, 7.5, 8)]", "1 2 3x4|5 6 7.5 8;"]
)
def test_ignored_boxes_may_have_any_separators(text):
    assert SegmenterSettings(ignore_boxes=text).ignored_boxes() == [(1, 2, 3, 4), (5, 6, 7.5, 8)]


@pytest.mark.parametrize("text", ["1,2,3", "1,2,0,4", "1,2,3,-4", "left", "1,2,3,4,oops"])
def test_malformed_ignored_boxes_are_refused(text):
    with pytest.raises(SettingError, match="ignore_boxes"):
        SegmenterSettings(ignore_boxes=text)


@pytest.mark.parametrize("content", [None, b"", b"not a picture"])
def test_an_unusable_ignore_mask_is_named(content, tmp_path):
    path = tmp_path / "mask.png"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SettingError, match=r"mask\.png"):
        ForegroundSegmenter(ignore_mask=path)


@pytest.mark.parametrize("wrong", [{"ignore_mask": "missing.png"}, {"executor": "kv260"}, {"x": 1}])
def test_a_refused_change_changes_nothing(wrong):
    camera = Camera()
    with pytest.raises((SettingError, ExecutorError)):
        camera.segmenter.configure(min_area=99_999, downscale=2, **wrong)
    assert camera.segmenter.settings == SegmenterSettings()
    assert is_only(camera.see(drawn(ROOM)), SQUARE)


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({"history": 100, "min_area": 5, "downscale": 0}, STABLE),
        ({"downscale": 2}, SceneState.LEARNING),
        ({"precision": 32}, SceneState.LEARNING),
    ],
)
def test_what_was_learned_survives_most_changes(change, state):
    camera = Camera()
    camera.segmenter.configure(**change)
    assert camera.see(ROOM).state is state


@pytest.mark.parametrize("downscale", [1, 3, 16])
def test_frames_of_any_shape_restart_it_and_keep_their_size(downscale):
    segmenter, rng = ForegroundSegmenter(downscale=downscale), np.random.default_rng(0)
    for shape in [(1, 1), (1, 1, 3), (3, 5, 3), (1, 300), (300, 1, 3), (25, 27), (61, 83, 3)]:
        still = rng.integers(0, 256, shape, np.uint8)
        results = [segmenter.apply(frame) for frame in [still] * 6 + [~still, still // 2]]
        assert (results[0].state, results[5].state) == (SceneState.LEARNING, STABLE)
        assert all(r.mask.shape == shape[:2] and r.mask.flags.c_contiguous for r in results)
        assert segmenter.background().shape == shape


@pytest.mark.parametrize(
    ("shape", "factor"),
    [((768, 1024), 1), ((720, 1280), 2), ((1080, 1920), 2), ((2160, 3840), 4)],
)
def test_only_large_frames_are_reduced_by_default(shape, factor):
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    default, chosen = ForegroundSegmenter(), ForegroundSegmenter(downscale=factor)
    assert default.apply(frame).mask.shape == chosen.apply(frame).mask.shape == shape
    assert np.array_equal(default.background(), chosen.background())


def test_results_outlive_the_frames_and_are_repeatable():
    pictures = [ROOM] * 10 + [drawn(ROOM, walker(step)) for step in range(10)]
    first, second, buffer = ForegroundSegmenter(), ForegroundSegmenter(), ROOM.copy()
    kept = [first.apply(picture) for picture in pictures]
    for picture, expected in zip(pictures, kept, strict=True):
        buffer[:] = picture
        result = second.apply(buffer)
        assert np.array_equal(result.mask, expected.mask)
        assert result.boxes == expected.boxes
        buffer[:] = result.mask[:] = 255


def test_every_frame_times_the_same_stages():
    segmenter = ForegroundSegmenter()
    for picture in [ROOM] * 6 + [ROOM // 2, texture(4)]:
        segmenter.apply(picture, clock := StageClock())
        assert list(clock.stages_ms) == ["scene", "mixture", "clean", "boxes"]


@colour_and_grey
def test_nothing_compiles_after_the_warm_up(grey, monkeypatch):
    called = set()

    def record(name, compiled):
        def call(*arguments):
            called.add((name, *map(compiled.typeof_pyval, arguments)))
            return compiled(*arguments)

        return call

    for module in (backdrop, blobs, cpu, key_view, thumbnail):
        for name, each in list(vars(module).items()):
            if hasattr(each, "py_func") and each.__module__ == module.__name__:
                monkeypatch.setattr(module, name, record(name, each))
    camera = Camera(grey=grey, frames=0)
    camera.segmenter.warm_up()
    warmed = set(called)
    with pytest.raises(FrameError):
        camera.segmenter.background()
    camera.film([ROOM] * 10 + [drawn(ROOM), warped(drawn(ROOM), 1), ROOM // 2, texture(4)])
    camera.segmenter.apply(np.frombuffer(ROOM.tobytes(), np.uint8).reshape(ROOM.shape))
    assert called == warmed
