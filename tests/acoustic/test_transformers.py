"""The second pass, and the reviewer of older models, against their literal forms."""

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close_in_8_bits, collapsed, normalised, speech

from rtarray.acoustic import second_pass
from rtarray.acoustic.layers import dense, laid_out
from rtarray.acoustic.reviewer import PREFIX, Reviewer
from rtarray.acoustic.spectrogram import INPUTS, levelled, spectrogram
from rtarray.acoustic.tokens import PROMPT, Vocabulary
from rtarray.acoustic.transformer import attended, memory_of
from rtarray.errors import InputError
from rtarray.frontend.features.enhanced import WIDTH
from rtarray.methods.auto import vocabulary
from rtarray.simd.integer import GROUP


def layer(rng, *shape):
    """A matrix and its bias, and the same as `dense` takes them."""
    steps = rng.uniform(0.5, 1, (*shape[:-2], 1, shape[-1])) / (40 * shape[-2] ** 0.5)
    matrix, bias = rng.integers(-127, 128, shape) * steps, rng.normal(size=steps[..., 0, :].shape)
    panels, line = laid_out(matrix, bias, steps)
    return (matrix, bias), (np.ascontiguousarray(panels, np.int8), line.astype(np.float32))


@given(st.integers(1, 30), st.integers(1, 10), st.integers(1, 40))
def test_a_dense_layer_of_any_size(rows, groups, outputs):
    rng = np.random.default_rng(groups)
    (matrix, bias), (panels, line) = layer(rng, GROUP * groups, outputs)
    whole = rng.integers(-127, 128, (rows, len(matrix)))
    whole[range(rows), rng.integers(len(matrix), size=rows)] = rng.choice([-127, 127], rows)
    units = rng.uniform(0.001, 0.03, (rows, 1))
    x = units * (whole + rng.uniform(-0.4, 0.4, whole.shape) * (abs(whole) < 127))
    out = np.full((rows + 1, line.shape[1]), np.nan, np.float32)
    dense(x.astype(np.float32), panels, line, 0.0, out)
    literal = np.maximum(units * whole @ matrix + bias, 0)
    np.testing.assert_allclose(out[:-1, :outputs], literal, atol=1e-4)
    assert np.isnan(out[-1]).all()


@given(st.integers(1, 30), st.integers(1, 40))
def test_attention_of_any_size(queries, steps):
    rng = np.random.default_rng(steps)
    asked, rows = (rng.normal(0, 0.5, (n, 256)).astype(np.float32) for n in (queries, steps))
    hidden = rng.random((queries, steps)) < 0.5
    hidden[:, 0] = False
    literal = [
        attention(q[None], *np.hsplit(rows[~h], 2))[0] for q, h in zip(asked, hidden, strict=True)
    ]
    np.testing.assert_allclose(attended(asked, memory_of(rows, 128), hidden), literal, atol=1e-5)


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
        "first": (24, 128), "second": (384, 128), "attend": (2, 128, 384), "merge": (2, 128, 128),
        "widen": (2, 128, 48), "narrow": (2, 48, 128), "last": (128, 9),
    }  # fmt: skip
    for name, shape in shapes.items():
        plain[name], (arrays[PREFIX + name], arrays[f"{PREFIX}{name}_line"]) = layer(rng, *shape)

    def through(name, x, block=...):
        return x @ plain[name][0][block] + plain[name][1][block]

    features = rng.normal(size=(28, 8)).astype(np.float32)
    x = gelu(through("first", in_threes(features, 1)))
    x = gelu(through("second", in_threes(x, 2))) + sinusoids(14, 128)
    for b in range(2):
        x = x + through("merge", attention(*np.hsplit(through("attend", normalised(x), b), 3)), b)
        x = x + through("narrow", gelu(through("widen", normalised(x), b)), b)
    literal = collapsed(through("last", normalised(x)), 5)
    assert_close_in_8_bits(Reviewer(arrays, 8, 5)(features), literal)


def test_the_second_pass_against_its_literal_form():
    """Also that a branch's scores do not depend on what else was decoded, or in what order."""
    rng, plain, arrays = np.random.default_rng(0), {}, {}
    shapes = second_pass.layer_shapes(64)
    for name, shape in (shapes | {"embedding": (64, 16)}).items():
        key = name if name == "embedding" else second_pass.PREFIX + name
        plain[name], (arrays[key], arrays[f"{key}_line"]) = layer(rng, *shape)
    norms = {name: rng.normal(0.5, 0.2, (2, 64)) for name in second_pass.norm_names(shapes)}
    arrays |= {f"{second_pass.PREFIX}{name}_norm": norm for name, norm in norms.items()}
    places = arrays[f"{second_pass.PREFIX}positions"] = rng.normal(
        size=(second_pass.MOST_TOKENS, 64)
    )
    arrays["spellings"] = np.frombuffer(b"," * 15, np.uint8)

    def norm(name, x):
        return normalised(x) * norms[name][0] + norms[name][1]

    def through(name, x):
        return (norm(name, x) if name in norms else x) @ plain[name][0] + plain[name][1]

    def fed(block, x):
        return x + through(block + "narrow", gelu(through(block + "widen", x)))

    rows = rng.normal(size=(24, INPUTS)).astype(np.float32)
    x = gelu(through("second", in_threes(gelu(through("first", in_threes(levelled(rows), 1))), 2)))
    x += sinusoids(12, 64)
    for at in (f"encoder{b}_" for b in range(4)):
        x = fed(at, x + through(at + "merge", attention(*np.hsplit(through(at + "attend", x), 3))))
    heard = norm("encoder", x)

    def literal(tokens):
        x = plain["embedding"][0].T[[*PROMPT, *tokens]] + places[: len(PROMPT) + len(tokens)]
        for at in (f"decoder{b}_" for b in range(4)):
            parts = np.hsplit(through(at + "attend", x), 3)
            mixed = [attention(*(p[: t + 1] for p in parts))[-1] for t in range(len(x))]
            x = x + through(at + "merge", np.array(mixed))
            offered = np.hsplit(through(at + "offer", heard), 2)
            x = fed(at, x + through(at + "gather", attention(through(at + "ask", x), *offered)))
        return scipy.special.log_softmax(through("embedding", norm("decoder", x))[-1])

    transcripts = second_pass.SecondPass(arrays, Vocabulary(arrays)).hear(rows)
    for asked in ([(5, 6, 7)], [(5, 9), (), (8,)], [(5, 9, 9, 4), (5, 6)]):
        assert_close_in_8_bits(transcripts.following(asked), list(map(literal, asked)))


def test_the_spectrogram_puts_a_tone_in_its_band_whatever_the_gain():
    tone = np.sin(2 * np.pi * 1000 / 16_000 * np.arange(8000), dtype=np.float32)
    loud, faint = (levelled(spectrogram(g * tone, np.zeros((30, WIDTH)))) for g in (1, 1e-4))
    assert set(loud[:, :80].argmax(axis=1)) == {26}  # 1 kHz is 15 of Slaney's 45.2 mels
    np.testing.assert_allclose(loud, faint, atol=0.02)


@pytest.mark.parametrize("text", ["four oh three", "don't", "mezzanine xylophonists"])
def test_any_word_has_tokens(text):
    tokens = vocabulary().tokens(text.split())
    assert " ".join(vocabulary().words(tokens)) == text
    assert len(tokens) <= 8


def test_the_trained_second_pass_is_the_one_that_runs(torch, recognisers):
    from rtarray.lab.train.second_pass import SecondPass

    trained, rng = SecondPass(vocabulary()).eval(), np.random.default_rng(0)
    trained.adopt(recognisers["auto"].model.arrays)
    rows = spectrogram(speech("3590").astype(np.float32), rng.random((1, WIDTH)))[:120]
    tokens = vocabulary().tokens("three five".split())
    given = torch.tensor([PROMPT + tokens])
    with torch.no_grad():
        logits = trained(torch.from_numpy(levelled(rows))[None], given, torch.tensor([-1]))[0]
    for arrays in (recognisers["auto"].model.arrays, trained.export()):
        (found,) = second_pass.SecondPass(arrays, vocabulary()).hear(rows).following([tokens])
        np.testing.assert_allclose(np.exp(found), logits.softmax(0), atol=0.03)


def test_a_second_pass_from_whisper_encodes_as_whisper_does(torch, folder):
    from safetensors.numpy import save_file

    from rtarray.lab.train.whisper import from_whisper

    shapes = {"encoder.conv1": (384, 80, 3), "encoder.conv2": (384, 384, 3)}
    shapes |= {"decoder.embed_positions": (448, 384), "decoder.embed_tokens": (51864, 1)}
    for half, kinds in (("encoder", ["self"]), ("decoder", ["self", "encoder"])):
        shapes[f"{half}.layer_norm"] = (384,)
        for at in (f"{half}.layers.{b}." for b in range(4)):
            shapes |= {f"{at}{a}_attn.{k}_proj": (384, 384) for a in kinds for k in (*"qkv", "out")}
            shapes |= {f"{at}{a}_attn_layer_norm": (384,) for a in kinds}
            shapes |= {
                f"{at}fc1": (1536, 384),
                f"{at}fc2": (384, 1536),
                f"{at}final_layer_norm": (384,),
            }
    rng = np.random.default_rng(0)
    w = {f"{n}.weight": rng.normal(len(s) == 1, 0.05, s) for n, s in shapes.items()}
    w |= {f"{n}.bias": rng.normal(0, 0.1, s[0]) for n, s in shapes.items() if "k_proj" not in n}
    save_file({f"model.{n}": np.float32(a) for n, a in w.items()}, folder / "whisper")

    def through(name, x):
        weight, bias = w[f"encoder.{name}.weight"], w.get(f"encoder.{name}.bias", 0)
        if weight.ndim == 1:
            return normalised(x) * weight + bias
        return x @ weight.T.reshape(-1, len(weight)) + bias

    rows = rng.normal(size=(20, INPUTS)).astype(np.float32)
    x = gelu(through("conv2", in_threes(gelu(through("conv1", in_threes(rows[:, :80], 1))), 2)))
    x += sinusoids(10, 384)
    for at in (f"layers.{b}." for b in range(4)):
        plain = through(at + "self_attn_layer_norm", x)
        queries, keys, values = (through(f"{at}self_attn.{k}_proj", plain) for k in "qkv")
        x += through(at + "self_attn.out_proj", attention(queries / 8, keys, values))
        x += through(at + "fc2", gelu(through(at + "fc1", through(at + "final_layer_norm", x))))
    network, encoded = from_whisper(folder / "whisper", vocabulary()).eval(), []
    network.norms["encoder"].register_forward_hook(lambda *call: encoded.extend(call[2].detach()))
    network(torch.from_numpy(rows)[None], torch.tensor([PROMPT]), torch.tensor([1]))
    np.testing.assert_allclose(encoded[0], through("layer_norm", x), atol=1e-3)

    save_file({"conv1.weight": np.zeros(3)}, folder / "other")
    for path in (folder / "other", folder / "absent", folder, __file__):
        with pytest.raises(InputError, match=r"openai/whisper-tiny\.en"):
            from_whisper(path, vocabulary())
