"""Whenever a save fails or is killed, the user keeps a model. Threads may share a program."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import networks
import numpy as np
import pytest

import xpir
from xpir.tools import opt

SUFFIXES = [".mlir", ".json", ".pdmodel"]
OLD, NEW = [[3.0]], [[50.0]]


def scaled(weight, factor):
    b = xpir.Builder()
    b.output("y", b.parameter("w", np.float32([weight])) * factor)
    return b.program()


def result(path):
    return [array.tolist() for array in xpir.Executor(xpir.load(path)).run()]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def before_each_step(monkeypatch, action):
    """Calls `action` before each call that changes the disk, but not before its own."""
    busy = []

    def watched(function):
        def call(*arguments, **keywords):
            if not busy:
                busy.append(True)
                try:
                    action()
                finally:
                    busy.pop()
            return function(*arguments, **keywords)

        return call

    for name in ("fsync", "mkdir", "link", "replace", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_kill_at_any_step_leaves_one_whole_model(tmp_path, monkeypatch, suffix):
    (folder := tmp_path / "live").mkdir()
    scaled(1, 3).save(path := folder / f"model{suffix}")
    states = []  # what a kill would leave
    with monkeypatch.context() as patch:
        before_each_step(
            patch, lambda: states.append(shutil.copytree(folder, tmp_path / str(len(states))))
        )
        scaled(10, 5).save(path)
    found = []
    for state in states:
        if (state / path.name).exists():
            found.append(result(state))
            continue
        for spelling in (state, state / "model", state / path.name):
            with pytest.raises(xpir.XpirError, match="was interrupted") as error:
                xpir.load(spelling)
            assert result(Path(str(error.value).partition(" is in ")[2])) == OLD
    assert found == sorted(found)
    assert set(map(str, found)) == {str(OLD), str(NEW)}
    assert len(found) < len(states)
    assert sorted(contents(folder)) == sorted([path.name, "model.pdiparams"])


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_fault_at_any_step_is_undone(tmp_path, monkeypatch, fault):
    scaled(1, 3).save(path := tmp_path / "model.json")
    before, new = contents(tmp_path), scaled(10, 5)
    for failing in count():
        steps = count()

        def fail(steps=steps, failing=failing):
            if next(steps) == failing:
                raise fault

        with monkeypatch.context() as patch:
            before_each_step(patch, fail)
            patch.setattr(os, "link", shutil.copy)  # whose failure is not one of the save
            with suppress(xpir.XpirError, KeyboardInterrupt):
                new.save(path)
        if result(path) == NEW:
            break
        assert contents(tmp_path) == before
    assert failing > 5


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_output_may_be_the_input(tmp_path, suffix):
    scaled(1, 3).save(path := tmp_path / f"model{suffix}")
    path.chmod(0o600)
    mode = path.stat().st_mode
    assert opt.main([str(path), "-p", "compress-weights", "-o", str(path)]) == 0
    assert xpir.load(path).parameters["w"].dtype == np.float16
    assert result(path) == OLD
    assert path.stat().st_mode == mode


def test_threads_share_a_program(tmp_path):
    program, feeds = networks.mlp(), networks.batch(0)
    pipelines = ["", "auto-cast{level=O2}", "append-backward,append-optimizer{kind=adam},cse"]

    def uses():
        return [len(list(value.uses)) for op in program.module.walk() for value in op.results]

    def work(index):
        pipeline = pipelines[index % len(pipelines)]
        executor = xpir.Executor(program.apply(pipeline) if pipeline else program)
        program.save(path := tmp_path / f"{index}{SUFFIXES[index % len(SUFFIXES)]}")
        return str(program), path.read_bytes(), [executor.run(feeds)[0].item() for _ in range(3)]

    before, interval = uses(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(work, range(12)))
    finally:
        sys.setswitchinterval(interval)
    assert together == [work(index) for index in range(3)] * 4
    assert uses() == before
