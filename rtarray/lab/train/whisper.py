"""A reviewer that starts as the encoder of Whisper tiny."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from rtarray.errors import InputError
from rtarray.frontend.features.enhanced import BANDS, MEL
from rtarray.frontend.stft import FREQUENCIES_HZ
from rtarray.lab.train.network import OFFSET, SCALE
from rtarray.lab.train.reviewer import BLOCKS, CHANNELS, Reviewer

# Whisper takes a quarter of log10 of the power. A talker's loudest is put at its usual peak.
SLOPE, PEAK = 1 / (4 * np.log(10)), 1.3
IN_BLOCK = {
    "attend_norm": "self_attn_layer_norm", "merge": "self_attn.out_proj",
    "widen_norm": "final_layer_norm", "widen": "fc1", "narrow": "fc2",
}  # fmt: skip


def interpolation() -> torch.Tensor:
    """From our bands to Whisper's 80, which are on Slaney's mel scale: (BANDS, 80)."""
    per_mel = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / per_mel, 82)[1:-1]
    theirs_hz = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(per_mel * (mels - 15)))
    ours_hz = MEL.filters @ FREQUENCIES_HZ
    return torch.tensor(np.array([np.interp(theirs_hz, ours_hz, b) for b in np.eye(BANDS)])).float()


def from_whisper(path: Path) -> Reviewer:
    """At first it ignores the spatial features, and favours no class."""
    reviewer = Reviewer()
    try:
        given = {key.removeprefix("model.encoder."): t for key, t in load_file(path).items()}
        state = {key: torch.zeros_like(value) for key, value in reviewer.state_dict().items()}
        for part in ("weight", "bias"):
            state[f"second.{part}"] = given[f"conv2.{part}"]
            state[f"last_norm.{part}"] = given[f"layer_norm.{part}"]
            for block in range(BLOCKS):
                ours, theirs = f"blocks.{block}", f"layers.{block}"
                for our, their in IN_BLOCK.items():
                    state[f"{ours}.{our}.{part}"] = given[f"{theirs}.{their}.{part}"]
                given[f"{theirs}.self_attn.k_proj.bias"] = torch.zeros(CHANNELS)
                state[f"{ours}.attend.{part}"] = torch.cat(
                    [given[f"{theirs}.self_attn.{kind}_proj.{part}"] for kind in "qkv"]
                )
        taps = given["conv1.weight"].float()
        state["first.weight"][:, :BANDS] = interpolation() @ taps * SLOPE / SCALE[0]
        state["first.bias"] = given["conv1.bias"] + (PEAK + SLOPE * OFFSET[0]) * taps.sum((1, 2))
        reviewer.load_state_dict(state)
    except OSError, SafetensorError, KeyError, RuntimeError:
        raise InputError(
            f"cannot read Whisper tiny from {path}; give model.safetensors of openai/whisper-tiny"
        ) from None
    return reviewer
