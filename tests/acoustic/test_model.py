import io
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import soundfile
from support import DEMO, DEMO_DIGITS, ROOT, digits, events_of

from rtarray.acoustic import model
from rtarray.acoustic.network import Network
from rtarray.acoustic.reviewer import PREFIX
from rtarray.decoding.confidence import ARRAYS
from rtarray.errors import InputError
from rtarray.methods import METHODS
from rtarray.methods.loading import load_recogniser
from rtarray.profile import load_profile

RULES_OF_FORMAT_2 = {
    "pause_s": 0.4, "alone": [0.6, 0.58, 0.45, 0.4], "in_sentence": [2.0, 0.8, 0.55, 0.42],
    "dominance_weight": 0.25, "calibration": [1.4, 1.4], "talk_weight": 2.0,
    "least_dominance": -0.6,
}  # fmt: skip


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
    assert 0 < sum(path.stat().st_size for path in (ROOT / "rtarray/models").glob("*.npz")) < 10e6


def refused(folder, broken, cause):
    with open(folder / "model.npz", "wb") as file:
        broken.write(file)
    with pytest.raises(InputError, match=cause):
        load_recogniser(broken.method, folder / "model.npz")


@pytest.mark.parametrize("method", METHODS)
def test_arrays_that_do_not_fit_never_reach_a_kernel(method, folder, monkeypatch):
    monkeypatch.setattr(np, "savez_compressed", np.savez)  # which is far quicker
    whole = shipped(method)
    for name, array in whole.arrays.items():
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


def test_a_network_of_format_1_scores_as_it_did(folder, monkeypatch):
    whole = shipped("auto")
    first = whole.arrays["first"].reshape(2, 140, -1)[:, :80].reshape(160, -1)
    old = replace(whole, arrays=whole.arrays | {"first": first})
    with monkeypatch.context() as earlier, open(folder / "model.npz", "wb") as file:
        earlier.setattr(model, "FORMAT", 1)
        old.write(file)
    opened = load_recogniser("auto", folder / "model.npz")
    features = np.random.default_rng(0).normal(size=(40, 140)).astype(np.float32)
    before = (
        Network(old.arrays, 80, len(opened.graph.owner)).scorer().push({1: features[:, :80].copy()})
    )
    assert (opened.model.units, opened.rules) == (old.units, old.rules)
    np.testing.assert_allclose(
        opened.acoustics.scorer().push({1: features})[1], before[1], atol=0.02
    )


def test_a_network_of_format_2_is_believed_by_its_mean_posteriors(folder):
    whole = shipped("auto")
    arrays = {
        name: array
        for name, array in whole.arrays.items()
        if not name.startswith((PREFIX, *ARRAYS))
    }
    with open(folder / "model.npz", "wb") as file:
        header = {"format": 2, "method": "auto", "units": whole.units, "rules": RULES_OF_FORMAT_2}
        np.savez(file, header=np.frombuffer(msgspec.json.encode(header), np.uint8), **arrays)
    opened = load_recogniser("auto", folder / "model.npz")
    assert (opened.judge, opened.reviewer, opened.rules.clear) == (None, None, 0.85)
    samples = soundfile.read(DEMO, dtype="float32")[0]
    assert sorted(digits(events_of(samples, load_profile("linear6"), opened))) == DEMO_DIGITS


def test_a_pickle_is_not_loaded(folder):
    np.savez(folder / "model.npz", header=np.array([{}], object))
    with pytest.raises(InputError, match="allow_pickle"):
        load_recogniser("auto", folder / "model.npz")
