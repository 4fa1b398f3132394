import io
import re
import subprocess
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from support import DEMO, DEMO_DIGITS, ROOT, digits, events_of, finals, free_field, require, speech

from rtarray.acoustic import model
from rtarray.acoustic.network import Network
from rtarray.acoustic.reviewer import PREFIX
from rtarray.errors import InputError
from rtarray.methods import METHODS, method_named
from rtarray.methods.loading import load_recogniser
from rtarray.profile import load_profile


def shipped(method):
    with open(ROOT / f"rtarray/models/{method}.npz", "rb") as file:
        return model.Model.read(file)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_survives_its_file(method):
    before, file = shipped(method), io.BytesIO()
    before.write(file)
    after = model.Model.read(file)
    assert (after.method, after.units, after.rules) == (method, before.units, before.rules)
    np.testing.assert_equal(after.arrays, before.arrays)


def test_shipped_models_are_small():
    assert 0 < sum(path.stat().st_size for path in (ROOT / "rtarray/models").glob("*.npz")) < 50e6


def refused(folder, broken, cause):
    with open(folder / "model.npz", "wb") as file:
        broken.write(file)
    with pytest.raises(InputError, match=cause):
        load_recogniser(broken.method, folder / "model.npz")


@pytest.mark.parametrize("method", METHODS)
def test_arrays_that_do_not_fit_never_reach_a_kernel(method, folder):
    whole = shipped(method)
    for name, array in whole.arrays.items():
        if re.search(r"coder[1-3]|encoder0", name):  # these are read as decoder0's are
            continue
        if array.ndim:
            refused(folder, replace(whole, arrays=whole.arrays | {name: array[..., :-1]}), "fit")
        refused(folder, replace(whole, arrays=whole.arrays | {name: array * np.nan}), "not finite")
    refused(folder, replace(whole, arrays={}), "it lacks")
    refused(folder, replace(whole, units=()), "rtarray train")


def test_a_later_format_is_named(folder, monkeypatch):
    whole = shipped("evidence")
    with monkeypatch.context() as later, open(folder / "model.npz", "wb") as file:
        later.setattr(model, "FORMAT", 99)
        whole.write(file)
    with pytest.raises(InputError, match="format 99, from a newer rtarray"):
        load_recogniser("evidence", folder / "model.npz")


def released(commit, method, folder):
    shown = subprocess.run(
        ["git", "show", f"{commit}:rtarray/models/{method}.npz"], cwd=ROOT, capture_output=True
    )
    require(shown.returncode == 0, "the project's git history")
    (folder / "old.npz").write_bytes(shown.stdout)
    return folder / "old.npz"


def demo_events(recogniser):
    return events_of(soundfile.read(DEMO, dtype="float32")[0], load_profile("linear6"), recogniser)


@pytest.mark.parametrize(("commit", "width"), [("6755b5e", 80), ("407711d", 140), ("7ee6f31", 140)])
def test_a_released_model_keeps_its_network_and_gains_a_second_pass(commit, width, folder):
    path = released(commit, "auto", folder)
    opened = load_recogniser("auto", path)
    features = np.random.default_rng(0).normal(size=(40, 140)).astype(np.float32)
    with np.load(path) as stored:
        own = Network(dict(stored), width, len(opened.graph.owner))
    np.testing.assert_allclose(
        opened.scorer().push({1: features})[1],
        own.scorer().push({1: features[:, :width].copy()})[1],
        atol=0.02,
    )
    assert sorted(digits(demo_events(opened))) == DEMO_DIGITS


@pytest.mark.parametrize("part", [f"{PREFIX}last_line", "judge_last"])
def test_all_that_a_model_of_format_3_learnt_still_counts(part, folder):
    whole = load_recogniser("auto", released("7ee6f31", "auto", folder))
    changed = replace(whole.model, arrays=whole.model.arrays | {part: whole.model.arrays[part] / 2})
    before, after = (
        finals(demo_events(r)) for r in (whole, method_named("auto").recogniser(changed))
    )
    assert [final.confidence for final in before] != [final.confidence for final in after]


@pytest.mark.parametrize(("commit", "method"), [("6755b5e", "evidence"), ("407711d", "subband")])
def test_the_other_methods_released_models(commit, method, folder):
    opened = load_recogniser(method, released(commit, method, folder))
    profile = load_profile("linear6")
    samples = free_field(profile.positions_m, 4, [(70, 0.5, speech("3590"))])
    assert digits(events_of(samples, profile, opened)) == ["3590"]


def test_damage_is_named(folder):
    content = bytearray((ROOT / "rtarray/models/evidence.npz").read_bytes())
    (folder / "model.npz").write_bytes(content)
    with zipfile.ZipFile(folder / "model.npz", "a") as archive:
        archive.writestr("notes.txt", "mine")
    with pytest.raises(InputError, match="not an array"):
        load_recogniser("evidence", folder / "model.npz")
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    (folder / "model.npz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_recogniser("evidence", folder / "model.npz")


def test_a_pickle_is_not_loaded(folder):
    np.savez(folder / "model.npz", header=np.array([{}], object))
    with pytest.raises(InputError, match="allow_pickle"):
        load_recogniser("auto", folder / "model.npz")
