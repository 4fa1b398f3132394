"""The second network: its arithmetic, when it is asked, and its training."""

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from support import collapsed, normalised

from rtarray.acoustic.layers import dense, laid_out
from rtarray.acoustic.reviewer import MOST_STEPS, PREFIX, Reviewer
from rtarray.acoustic.units import FILLER, SILENCE, Unit
from rtarray.decoding.search import Graph
from rtarray.decoding.strings import Listener, Rules
from rtarray.decoding.trail import Trail
from rtarray.errors import InputError
from rtarray.frontend.features.enhanced import BANDS, WIDTH


def layer(rng, *shape):
    """A matrix and its bias, and the same as `dense` takes them."""
    steps = rng.uniform(0.5, 1, (*shape[:-2], 1, shape[-1])) / (40 * shape[-2] ** 0.5)
    matrix, bias = rng.integers(-127, 128, shape) * steps, rng.normal(size=steps[..., 0, :].shape)
    panels, line = laid_out(matrix, bias, steps)
    return (matrix, bias), (np.ascontiguousarray(panels, np.int8), line.astype(np.float32))


@given(st.integers(1, 8), st.integers(1, 40), st.integers(1, 40))
def test_a_dense_layer_of_any_size(pairs, inputs, outputs):
    rng = np.random.default_rng(inputs)
    (matrix, bias), (panels, line) = layer(rng, inputs, outputs)
    x = rng.normal(size=(2 * pairs, inputs)).astype(np.float32)
    out = np.full((len(x) + 1, line.shape[1]), np.nan, np.float32)
    dense(x, panels, line, 0.0, out)
    np.testing.assert_allclose(out[:-1, :outputs], np.maximum(x @ matrix + bias, 0), atol=1e-4)
    assert np.isnan(out[-1]).all()


def gelu(x):
    return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2


def attention(queries, keys, values):
    heads = [slice(first, first + 64) for first in range(0, keys.shape[1], 64)]
    return np.hstack(
        [scipy.special.softmax(queries[:, h] @ keys[:, h].T, axis=1) @ values[:, h] for h in heads]
    )


def in_threes(x, stride):
    padded = np.pad(x, ((1, 1), (0, 0)), "edge")
    return np.array([padded[t : t + 3].ravel() for t in range(0, len(x), stride)])


def sinusoids(steps, channels):
    rates = 10_000 ** -(np.arange(channels // 2) / (channels // 2 - 1))
    return np.array([[*np.sin(t * rates), *np.cos(t * rates)] for t in range(steps)])


def test_the_reviewer_against_its_literal_form():
    rng, plain, arrays = np.random.default_rng(0), {}, {}
    shapes = {
        "first": (18, 128), "second": (384, 128), "attend": (2, 128, 384), "merge": (2, 128, 128),
        "widen": (2, 128, 48), "narrow": (2, 48, 128), "last": (128, 9),
    }  # fmt: skip
    for name, shape in shapes.items():
        plain[name], (arrays[PREFIX + name], arrays[f"{PREFIX}{name}_line"]) = layer(rng, *shape)

    def through(name, x, block=...):
        return x @ plain[name][0][block] + plain[name][1][block]

    features = rng.normal(size=(28, 6)).astype(np.float32)
    x = gelu(through("first", in_threes(features, 1)))
    x = gelu(through("second", in_threes(x, 2))) + sinusoids(14, 128)
    for b in range(2):
        x = x + through("merge", attention(*np.hsplit(through("attend", normalised(x), b), 3)), b)
        x = x + through("narrow", gelu(through("widen", normalised(x), b)), b)
    literal = collapsed(through("last", normalised(x)), 5)
    np.testing.assert_allclose(Reviewer(arrays, 6, 5)(features), literal, atol=0.01)


NAMES = {"1": "one", "2": "two", ".": SILENCE, "x": FILLER}
GRAPH = Graph([Unit(n, (e, e), (0.0, 0.0), (0.0, 0.0), -2.0) for e, n in enumerate(NAMES.values())])
RULES = Rules(0.4, (0.6,), (2.0, 0.6), 0.0, (1.0, 0.0))
LAG = 5


def reviewed(first, second, length=None):
    """The finals of two networks' scripts, with when each closed, and the size of each review.

    A character lasts eight steps. "?" is an unsure "one".
    """

    def scores(script):
        rows = [[0.5, 0.4, 0.05, 0.05] if c == "?" else [c == n for n in NAMES] for c in script]
        return np.repeat(np.log(np.array(rows, np.float32) + 1e-4), 8, axis=0)

    def reviewer(features):
        sizes.append(len(features) // 2)
        return features[::2]

    early, features, sizes, finals = scores(first), np.repeat(scores(second), 2, axis=0), [], []
    trail = Trail(GRAPH, 0.0, 0.032, reviewer=reviewer)
    listener = Listener(trail, RULES, length)
    for step in range(0, len(early), 2):
        trail.push(early[max(0, step - LAG) : max(0, step + 2 - LAG)], features[2 * step :][:4])
        finals += [
            ([word.name for word in string.words], step)
            for string in listener.strings()
            if string.is_closed and RULES.believes(string, 0)
        ]
    return finals, sizes


@pytest.mark.parametrize("length", [None, 3])
@pytest.mark.parametrize("silence", ["", "." * 50])
@pytest.mark.parametrize(("first", "second"), [("?.12", "2.12"), ("21.?", "21.2")])
def test_a_review_mends_a_doubtful_word_and_delays_nothing(first, second, silence, length):
    first, second = (f"{silence}{script}......" for script in (first, second))
    sure, unasked = reviewed(second, second, length)
    assert ([names for names, _ in sure], unasked) == ([["two", "one", "two"]], [])
    assert reviewed(first, second, length)[0] == sure


def test_a_review_can_find_that_a_word_is_no_digit():
    assert reviewed("..2.?.....", "..2.......")[0][0][0] == ["two"]
    assert reviewed("..?.....", "..x.....")[0] == []


def test_reviews_are_short_and_only_of_what_could_be_published():
    assert reviewed("xxx?xxxxxx", "xxx2xxxxxx") == ([], [])
    assert len(reviewed("..?" + "." * 20, "..?" + "." * 20)[1]) == 1
    endless = "?." * 40 + "?" * 20 + "....."
    sizes = reviewed(endless, endless)[1]
    assert len(sizes) <= 41
    assert max(sizes) == MOST_STEPS


def test_exporting_and_adopting_keep_what_was_learnt(torch):
    from rtarray.lab.train.reviewer import Reviewer as Trained

    torch.manual_seed(0)
    trained, adopted, features = Trained(), Trained(), torch.randn(1, 60, WIDTH) - 4
    with torch.no_grad():
        for name, parameter in trained.named_parameters():
            parameter += 0.3 * torch.randn_like(parameter) * ("norm" in name)
        adopted.adopt(arrays := trained.export())
        before, after = (collapsed(net(features)[0].numpy(), 50) for net in (trained, adopted))
    np.testing.assert_allclose(Reviewer(arrays, WIDTH, 50)(features[0].numpy()), after, atol=1e-3)
    assert np.std(after - before) < 0.1 * np.std(before)


def test_a_reviewer_from_whisper_computes_what_its_encoder_does(torch, folder):
    from safetensors.numpy import save_file

    from rtarray.lab.train.whisper import PEAK, SLOPE, from_whisper, interpolation

    shapes = {"conv1": (384, 80, 3), "conv2": (384, 384, 3), "layer_norm": (384,)}
    for b in range(4):
        shapes |= {f"layers.{b}.self_attn.{k}_proj": (384, 384) for k in ("q", "k", "v", "out")}
        shapes |= {f"layers.{b}.{k}_layer_norm": (384,) for k in ("self_attn", "final")}
        shapes |= {f"layers.{b}.fc1": (1536, 384), f"layers.{b}.fc2": (384, 1536)}
    rng = np.random.default_rng(0)
    w = {f"{n}.weight": rng.normal(len(s) == 1, 0.05, s) for n, s in shapes.items()}
    w |= {f"{n}.bias": rng.normal(0, 0.1, s[0]) for n, s in shapes.items() if "k_proj" not in n}
    save_file({f"model.encoder.{n}": np.float32(a) for n, a in w.items()}, folder / "whisper")

    def through(name, x):
        weight, bias = w[f"{name}.weight"], w.get(f"{name}.bias", 0)
        if weight.ndim == 1:
            return normalised(x) * weight + bias
        return x @ weight.T.reshape(-1, len(weight)) + bias

    features = rng.normal(-8, 3, (20, WIDTH)).astype(np.float32)
    mel = PEAK + SLOPE * features[:, :BANDS] @ interpolation().numpy()
    x = gelu(through("conv2", in_threes(gelu(through("conv1", in_threes(mel, 1))), 2)))
    x += sinusoids(10, 384)
    for at in (f"layers.{b}." for b in range(4)):
        plain = through(at + "self_attn_layer_norm", x)
        queries, keys, values = (through(f"{at}self_attn.{k}_proj", plain) for k in "qkv")
        x += through(at + "self_attn.out_proj", attention(queries / 8, keys, values))
        x += through(at + "fc2", gelu(through(at + "fc1", through(at + "final_layer_norm", x))))
    reviewer, encoded = from_whisper(folder / "whisper"), []
    reviewer.last.register_forward_pre_hook(lambda _, inputs: encoded.extend(inputs[0].detach()))
    reviewer(torch.from_numpy(features)[None])
    np.testing.assert_allclose(encoded[0], through("layer_norm", x), atol=1e-3)

    save_file({"conv1.weight": np.zeros(3)}, folder / "other")
    for path in (folder / "other", folder / "absent", folder, __file__):
        with pytest.raises(InputError, match="openai/whisper-tiny"):
            from_whisper(path)


def test_the_first_networks_mistakes(torch):
    from rtarray.lab.train.reviewing import mistakes
    from rtarray.lab.train.targets import CLASSES_OF, IGNORED
    from rtarray.lab.train.targets import SILENCE as QUIET

    one, two, row = CLASSES_OF["one"][0], CLASSES_OF["two"][0], np.eye(QUIET + 2)
    cases = [  # said, heard
        (one, row[one]), (QUIET, row[two]), (IGNORED, row[two]),
        (one, (row[one] + row[two]) / 2), (one, row[QUIET]), (QUIET + 5, row[-1]),
    ]  # fmt: skip
    classes, posteriors = (np.repeat(part, 20, axis=0) for part in zip(*cases, strict=True))
    found = mistakes(np.log(posteriors + 1e-6), classes)
    assert {kind: np.flatnonzero(is_so[10::20]).tolist() for kind, is_so in found.items()} == {
        "false": [1],
        "faint": [3],
    }
