import contextlib
import itertools
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from tiercel.evaluation.camera_simulation import Simulation
from tiercel.pipeline.cameras.capacity import AdmissionError
from tiercel.pipeline.cameras.ranking import Ranking
from tiercel.pipeline.cameras.settings import SchedulerSettings


def site(cameras, detectors=(0.012, 0.012), seed=0, frame_rate=30, **settings):
    simulation = Simulation(SchedulerSettings(**{"deadline": 0.75, **settings}), seed)
    for seconds in detectors:
        simulation.add_detector(seconds)
    return simulation, [simulation.add_camera(frame_rate) for _ in range(cameras)]


def served(camera, since=0):
    return sum(finished > since for _, finished in camera.results)


def longest_gap(camera, since=0):
    return np.diff([finished for _, finished in camera.results if finished > since]).max()


@pytest.mark.parametrize("seed", range(30))
def test_no_admitted_channel_misses_its_deadline_whatever_comes_and_goes(seed):
    rng = random.Random(seed)
    simulation, _ = site(0, [rng.uniform(0.01, 0.04) for _ in range(rng.randint(1, 3))], seed)
    deadlines = rng.sample([0.2, 0.3, 0.5, 1.0, 2.0], rng.randint(1, 4))
    for _ in range(8):
        with contextlib.suppress(AdmissionError):
            for _ in range(rng.choice([2, 100])):
                simulation.add_camera(
                    rng.choice([2, 10, 30]), deadline=rng.choice(deadlines), rate=rng.choice([0, 3])
                )
        for camera in simulation.cameras.values():
            camera.busy_from, camera.is_on = rng.choice([0, np.inf]), rng.random() < 0.9
        simulation.run(rng.uniform(0.1, 1.5))
        names = list(simulation.schedule.channels)
        for name in rng.sample(names, rng.choice([0, 1, len(names) // 2])):
            simulation.schedule.remove(name, simulation.now)
    statuses = [each.status(simulation.now) for each in simulation.schedule.channels.values()]
    assert sum(each.served for each in statuses) > 10
    assert not any(each.missed for each in (*statuses, *simulation.cameras))


def test_240_channels_on_several_detectors_keep_their_deadlines_and_favour_the_active():
    simulation, cameras = site(240, [0.01, 0.01, 0.02, 0.03], frame_rate=10, deadline=1.5)
    for camera in cameras[:20]:
        camera.busy_from = 0
    simulation.run(12)
    assert max(map(longest_gap, cameras)) <= 1.5
    assert min(map(served, cameras[:20])) > 4 * max(map(served, cameras[20:]))


@pytest.mark.parametrize("detectors", [[0.005] * 4, [0.012] * 2, [0.02]])
def test_an_active_channel_is_served_four_times_as_often_as_a_quiet_one(detectors):
    simulation, cameras = site(12, detectors)
    cameras[3].busy_from = cameras[8].busy_from = 0
    simulation.run(10)
    counts = sorted(map(served, cameras))
    assert min(served(cameras[3]), served(cameras[8])) == counts[-2] >= 4 * counts[-3]
    assert max(map(longest_gap, cameras)) <= 0.75


def test_an_object_entering_a_quiet_channel_is_reported_no_later_than_under_round_robin():
    def delays(**settings):
        for seed in range(20):
            simulation, cameras = site(12, seed=seed, **settings)
            cameras[0].busy_from = cameras[1].busy_from = 0
            entered = cameras[2 + seed % 10].busy_from = 0.5 + seed / 37
            simulation.run(1.5)
            results = cameras[2 + seed % 10].results
            yield next(finished for captured, finished in results if captured >= entered) - entered

    ours, round_robin = list(delays()), list(delays(motion_rate=0, active_seconds=0))
    assert np.mean(ours) < np.mean(round_robin)
    assert max(ours) < max(round_robin)


def test_with_nothing_active_all_channels_share_all_the_time():
    simulation, cameras = site(12)
    simulation.run(5)
    assert list(map(served, cameras)) == pytest.approx([5 * 2 / 0.012 / 12] * 12, abs=2)


def test_a_channel_goes_quiet_again():
    simulation, cameras = site(12)
    cameras[0].busy_from = 0
    simulation.run(2)
    cameras[0].busy_from = np.inf
    simulation.run(4)
    assert served(cameras[0], since=3.5) == pytest.approx(served(cameras[1], since=3.5), abs=1)
    assert not cameras[0].channel.status(simulation.now).active


@pytest.mark.parametrize("policy", ["deadline", "privileged"])
@pytest.mark.parametrize("rate", [0.5, 7, 20])
def test_a_target_rate_is_kept(policy, rate):
    simulation, _ = site(1, policy=policy)
    limited = simulation.add_camera(rate=rate)
    limited.busy_from = 0
    simulation.run(10)
    status = limited.channel.status(simulation.now)
    assert (status.served, status.missed) == (pytest.approx(10 * rate, abs=1), 0)
    assert status.rate == pytest.approx(rate, rel=0.25)


def test_a_channel_too_many_is_refused_with_the_arithmetic_until_another_leaves():
    simulation, cameras = site(6, [0.1], deadline=1)
    expected = r"7 channels need 7 / 0.760 s = 9.2 detections a second .* detectors make 9.5"
    with pytest.raises(AdmissionError, match=expected):
        simulation.add_camera()
    with pytest.raises(AdmissionError, match=r"takes 0.120 s.* the deadline is 0.2 s"):
        simulation.add_camera(deadline=0.2)
    simulation.schedule.remove(cameras[0].channel.name, 0)
    simulation.add_camera()


@pytest.mark.parametrize(("old", "new"), [(2, 1), (1, 0.5)])
def test_room_that_removed_channels_leave_is_not_given_out_too_soon(old, new):
    def fill(deadline):
        with contextlib.suppress(AdmissionError):
            while True:
                simulation.add_camera(deadline=deadline)

    simulation, _ = site(0, [0.03])
    fill(old)
    simulation.run(3)
    for _ in range(12):
        for name in [
            each.name for each in simulation.schedule.channels.values() if each.deadline == old
        ][1:]:
            simulation.schedule.remove(name, simulation.now)
        with contextlib.suppress(AdmissionError):
            simulation.add_camera(deadline=old)
        fill(new)
        simulation.run(0.5)
    assert simulation.schedule.capacity.seats[new] > 8
    assert not any(each.missed for each in simulation.cameras)


@pytest.mark.parametrize(("seconds", "used"), [(0.04, True), (0.3, False), (0.5, False)])
def test_a_second_detector_is_used_only_if_it_helps(seconds, used):
    simulation, cameras = site(12, [0.02])
    second, cameras[0].busy_from = simulation.add_detector(seconds), 0
    simulation.run(10)
    assert simulation.schedule.capacity.uses(second) == used
    assert not any(each.missed for each in simulation.cameras)
    assert served(cameras[0]) > 4 * served(cameras[1])


def test_an_active_channel_with_a_low_target_rate_slows_no_other():
    simulation, cameras = site(3, [0.01], deadline=5)
    simulation.add_camera(rate=1).busy_from = 0
    simulation.run(5)
    assert min(map(served, cameras)) > 100


def test_a_slowed_detector_stretches_all_waits_alike_and_the_schedule_recovers():
    simulation, slow = site(16, [0.005], deadline=2)
    quick = [simulation.add_camera(deadline=1) for _ in range(8)] + [
        simulation.add_camera(deadline=1.1)
    ]
    slow[0].busy_from = quick[0].busy_from = 0
    simulation.detectors[0].seconds = 0.1
    simulation.run(60)
    assert "25 channels need" in simulation.schedule.capacity.shortfall()
    stretch = [longest_gap(each, since=20) / each.channel.deadline for each in slow + quick]
    assert 1.2 < min(stretch) <= max(stretch) < 1.5 * min(stretch)

    simulation.detectors[0].seconds = 0.005
    simulation.run(6)
    assert not simulation.schedule.capacity.shortfall()
    assert all(longest_gap(each, since=61) <= each.channel.deadline for each in slow + quick)
    assert served(slow[0], since=62) > 100


def test_a_dead_detector_or_camera_costs_the_others_no_deadline():
    simulation, cameras = site(24)
    for camera in cameras[:6]:
        camera.busy_from = 0
    simulation.run(2)
    simulation.kill(simulation.detectors[0])
    cameras[-1].is_on = False
    simulation.run(3)
    cameras[-1].is_on = True
    simulation.run(2)
    assert max(map(longest_gap, cameras[:-1])) <= 0.75
    assert served(cameras[-1], since=5) >= 2


def test_frames_that_wait_for_no_detector_count_as_missed():
    simulation, (camera,) = site(1, [0.01])
    simulation.kill(simulation.detectors[0])
    simulation.run(2)
    status = camera.channel.status(simulation.now)
    assert (status.missed, status.served, status.wait) == (1, 0, pytest.approx(2, abs=0.04))
    assert simulation.schedule.capacity.shortfall() == "no detector is answering"


def test_the_privileged_queue_gives_quiet_channels_one_slot_and_active_ones_the_rest():
    simulation, cameras = site(12, [0.05], frame_rate=100, policy="privileged", deadline=1.5)
    simulation.run(6)
    assert max(map(served, cameras)) - min(map(served, cameras)) <= 1
    cameras[0].busy_from = cameras[1].busy_from = 0
    simulation.run(33)
    # 20 a second for 1.5 s make 30 slots: 10 for the quiet, and 10 for each of the active.
    counts = [served(each, since=9) for each in cameras]
    assert counts[:2] == pytest.approx([200] * 2, rel=0.05)
    assert counts[2:] == pytest.approx([20] * 10, abs=1.5)


@hypothesis_settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 6), st.none() | st.integers(0, 4)), max_size=100))
def test_a_ranking_agrees_with_a_sorted_list(steps):
    ranking, plain, tickets = Ranking(), {}, itertools.count()
    for item, key in steps:
        if key is None:
            ranking.discard(item)
            plain.pop(item, None)
        else:
            ranking.put(item, key)
            plain[item] = key, next(tickets)
        assert ranking.first() == min(plain, key=plain.get, default=None)
