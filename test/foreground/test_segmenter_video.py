import tiercel
from tiercel.evaluation.clips import write_video
from tiercel.evaluation.scene import RenderedScene
from tiercel.frames.sources import open_source


def test_objects_in_compressed_video_leave_no_trail(tmp_path):
    scene = RenderedScene()
    truths = [scene.render(at) for at in range(scene.moves_from)]
    write_video((each.image for each in truths), tmp_path / "room.mp4", scene.rate)
    segmenter = tiercel.ForegroundSegmenter()
    with open_source(str(tmp_path / "room.mp4")) as source:
        found = [segmenter.apply(frame.image).boxes for frame in source]
    on_nothing = sum(
        not truth.mask[int(y) : int(y + height), int(x) : int(x + width)].any()
        for truth, boxes in zip(truths, found, strict=True)
        for x, y, width, height in boxes
    )
    assert len(found[-1]) >= 3
    assert on_nothing <= 5  # the encoder's output varies a little with its version and threads
