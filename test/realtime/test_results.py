import threading

from tiercel.realtime.results import RecentResults


def test_a_frame_gets_its_own_result_or_a_recent_earlier_one():
    results = RecentResults()
    for name, stamps in {"exact": (9, 10, 11), "skipped": (8, 9, 11), "later": (11,)}.items():
        for stamp in stamps:
            results.add(name, stamp * 10**8, stamp)
    results.add("stale", 10**8, 1)
    assert results.await_stamp(10 * 10**8, 0) == {"exact": 10, "skipped": 9}


def test_a_result_on_its_way_is_waited_for():
    results = RecentResults()
    results.add("mask", 1, "old")
    threading.Timer(0.05, results.add, ("mask", 2, "new")).start()
    assert results.await_stamp(2, 60) == {"mask": "new"}
