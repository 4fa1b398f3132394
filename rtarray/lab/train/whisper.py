"""A second pass that starts as Whisper tiny.en."""

import json
import re
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import functional

from rtarray.acoustic.second_pass import MOST_TOKENS
from rtarray.acoustic.spectrogram import INPUTS, MELS
from rtarray.acoustic.tokens import Vocabulary
from rtarray.errors import InputError
from rtarray.lab.train.second_pass import SecondPass, in_int8
from rtarray.simd.vector import LANES

SPECIAL_TOKENS = (50256, 50257, 50362)  # the end, and the prompt
LAYERS = {
    "attend": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "merge": ["self_attn.out_proj"], "ask": ["encoder_attn.q_proj"],
    "offer": ["encoder_attn.k_proj", "encoder_attn.v_proj"], "gather": ["encoder_attn.out_proj"],
    "widen": ["fc1"], "narrow": ["fc2"],
}  # fmt: skip
NORMS = {
    "attend": "self_attn_layer_norm", "ask": "encoder_attn_layer_norm", "widen": "final_layer_norm",
}  # fmt: skip


def vocabulary_arrays(weights: Path, tokenizer: Path) -> dict[str, np.ndarray]:
    """The content of the shipped `vocabulary.npz`."""
    ids = json.loads(tokenizer.read_bytes())["model"]["vocab"]
    kept = sorted(
        (i, text.replace("Ġ", " ")) for text, i in ids.items() if re.fullmatch("Ġ?[a-z']*", text)
    )
    kept = [*((i, "") for i in SPECIAL_TOKENS), *kept]
    vectors = load_file(weights)["model.decoder.embed_tokens.weight"][[i for i, _ in kept]]
    panels, line = in_int8(vectors, torch.zeros(len(kept)))
    spellings = ",".join(text for _, text in kept) + "," * (-len(kept) % LANES)
    return {
        "spellings": np.frombuffer(spellings.encode(), np.uint8),
        "embedding": panels,
        "embedding_line": line,
    }


def from_whisper(path: Path, vocabulary: Vocabulary) -> SecondPass:
    network = SecondPass(vocabulary)
    try:
        given = {key.removeprefix("model."): t.float() for key, t in load_file(path).items()}
        if len(given["decoder.embed_tokens.weight"]) != 51864:  # the multilingual one has more
            raise KeyError
        network.load_state_dict(_renamed(given, network))
    except OSError, SafetensorError, KeyError, RuntimeError:
        raise InputError(
            f"cannot read Whisper from {path}; give model.safetensors of openai/whisper-tiny.en"
        ) from None
    return network


def _renamed(given: dict[str, torch.Tensor], network: SecondPass) -> dict[str, torch.Tensor]:
    state = {"positions": given["decoder.embed_positions.weight"][:MOST_TOKENS]}
    taps = functional.pad(given["encoder.conv1.weight"], (0, 0, 0, INPUTS - MELS))
    given["first.weight"], given["first.bias"] = taps.mT.flatten(1), given["encoder.conv1.bias"]
    given["second.weight"] = given["encoder.conv2.weight"].mT.flatten(1)
    given["second.bias"] = given["encoder.conv2.bias"]
    for key in [key for key in given if key.endswith("k_proj.weight")]:
        given[key.replace("weight", "bias")] = torch.zeros(len(given[key]))
    for key in network.state_dict().keys() - state.keys():
        group, name, part = key.split(".")
        if inside := re.fullmatch(r"([a-z]+)(\d)_([a-z]+)", name):
            half, block, role = inside.groups()
            sources = LAYERS[role] if group == "layers" else [NORMS[role]]
            sources = [f"{half}.layers.{block}.{source}" for source in sources]
        else:
            sources = [name if group == "layers" else f"{name}.layer_norm"]
        state[key] = torch.cat([given[f"{source}.{part}"] for source in sources])
    return state
