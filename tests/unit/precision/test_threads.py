import threading

from xpir.precision.threads import Workers, is_worker


def test_workers_run_at_once_and_keep_the_order():
    meeting = threading.Barrier(2, timeout=60)

    def work(number):
        meeting.wait()
        return -number, is_worker()

    assert list(Workers(2).map(work, [1, 2])) == [(-1, True), (-2, True)]
    assert not is_worker()


def test_the_caller_does_the_work_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert Workers(2).each(abs, [-1, -2]) == {-1: 1, -2: 2}
