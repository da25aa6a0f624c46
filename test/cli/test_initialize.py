import cv2
import numpy as np
import pytest

from tiercel.cli.app import main
from tiercel.evaluation.scene import RenderedScene
from tiercel.frames.calibration import Camera

SCENE = RenderedScene()


@pytest.fixture
def arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "frames").mkdir()
    (tmp_path / "camera.yaml").write_text(
        Camera.pinhole(640, 480, SCENE.camera_matrix[0, 0]).as_yaml()
    )
    return ["initialize", "frames", "--out", "map", "--camera", "camera.yaml"]


def film(indices):
    views = [SCENE.render(index) for index in indices]
    for at, view in enumerate(views):
        cv2.imwrite(f"frames/{at}.bmp", view.image)
    return views


def test_the_poses_and_points_agree_with_the_scene(arguments, tmp_path, capsys):
    views = film(range(220, 280, 5))
    assert main(arguments) == 0
    assert "arbitrary" in capsys.readouterr().out
    origin, moved = np.loadtxt("map/poses.txt")
    first, second = (views[round(each[0] * 30)] for each in (origin, moved))
    assert origin[1:].tolist() == [0, 0, 0, 0, 0, 0, 1]
    travel = first.rotation.T @ (second.position - first.position)
    assert moved[1:4] / np.linalg.norm(moved[1:4]) == pytest.approx(
        travel / np.linalg.norm(travel), abs=0.1
    )
    turn = cv2.Rodrigues(first.rotation.T @ second.rotation)[0].ravel()
    assert 2 * moved[4:7] == pytest.approx(turn, abs=0.003)

    header, _, body = (tmp_path / "map/points.ply").read_text().partition("end_header\n")
    points = np.loadtxt(body.splitlines())
    assert f"element vertex {len(points)}\n" in header
    assert np.median(points[:, 2]) == pytest.approx(1, abs=0.01)
    assert cv2.imread("map/map.png").std() > 10

    assert main(arguments) == 1
    assert "not empty" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("indices", "words", "cause"),
    [((0, 30, 60), 6, "2 still_camera"), ((0,), 6, "two frames"), ((0, 1), 4, "--camera")],
)
def test_no_map_is_an_error_with_its_reason(arguments, tmp_path, capsys, indices, words, cause):
    film(indices)
    assert main(arguments[:words]) == 1
    assert cause in capsys.readouterr().err
    assert sorted(each.name for each in tmp_path.iterdir()) == ["camera.yaml", "frames"]
