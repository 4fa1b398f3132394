"""Score other systems on a manifest from `rtarray simulate`, as `rtarray evaluate` scores rtarray.

    python benchmarks/peers.py MANIFEST ARRAY

Needs the `peers` extra. The peers are favoured: they are told where each string starts and ends,
and of the separated outputs the one with the fewest errors is taken. So they make no false digits.
"""

import sys
from pathlib import Path

import pyroomacoustics
import scipy.signal
import soundfile
import torch
from common import sphinx
from nara_wpe.wpe import wpe_v8
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from rtarray.acoustic.vocabulary import DIGIT_OF, WORDS
from rtarray.events import Final
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.evaluate.scoring import confusions, read_truth, score
from rtarray.profile import load_profile

MARGIN_S = 0.25
TALKERS = 2


def whisper():
    """Whisper base, greedy, and allowed only digit words."""
    processor = WhisperProcessor.from_pretrained("openai/whisper-base")
    model = WhisperForConditionalGeneration.from_pretrained(
        "openai/whisper-base", dtype=torch.bfloat16
    )
    tokens = processor.tokenizer
    words = [tokens.encode(f" {word}", add_special_tokens=False)[0] for word in WORDS]
    # Having read digits spelt out, it is inclined to go on that way.
    prompt = tokens.encode(
        "<|startofprev|> four oh seven two"
        "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>",
        add_special_tokens=False,
    )

    @torch.no_grad()
    def recognise(samples):
        features = processor(samples, sampling_rate=RATE_HZ, return_tensors="pt").input_features
        heard, cache, said, fed = model.model.encoder(features.bfloat16()), None, [], prompt
        while len(said) < 12:
            step = model(
                encoder_outputs=heard, decoder_input_ids=torch.tensor([fed]), past_key_values=cache
            )
            allowed = words + [tokens.eos_token_id] * bool(said)
            cache, choice = step.past_key_values, int(step.logits[0, -1, allowed].argmax())
            if choice == len(words):
                break
            said.append(WORDS[choice])
            fed = [words[choice]]
        return said

    return recognise


def separated(samples):
    """Batch WPE, then AuxIVA, over the whole file: (talkers, samples)."""
    grid = {"nperseg": 1024, "noverlap": 768}
    dry = wpe_v8(
        scipy.signal.stft(samples.T, **grid)[2].transpose(1, 0, 2), taps=8, delay=2, iterations=2
    )
    talkers = pyroomacoustics.bss.auxiva(dry.transpose(2, 0, 1), n_src=TALKERS, n_iter=20)
    return scipy.signal.istft(talkers.transpose(2, 1, 0), **grid)[1]


def best_result(recognise, outputs, said):
    span = slice(
        max(0, int((said.start_s - MARGIN_S) * RATE_HZ)), int((said.end_s + MARGIN_S) * RATE_HZ)
    )
    heard = []
    for output in outputs:
        heard.append(
            "".join(DIGIT_OF[w] for w in recognise(output[span] / abs(output[span]).max()))
        )
        if heard[-1] == said.digits:
            break
    digits = min(heard, key=lambda digits: len(confusions(said.digits, digits)))
    times = {"start_s": said.start_s, "end_s": said.end_s}
    return Final(
        talker=1, azimuth_deg=said.azimuth_deg, digits=digits, confidence=1, words=[], **times
    )


def main(manifest, array):
    torch.set_num_threads(1)
    channels, recognisers = (
        load_profile(array).mic_channels,
        {"PocketSphinx": sphinx(), "Whisper": whisper()},
    )
    results, seconds = {}, 0
    for path, strings in read_truth(manifest).items():
        samples = soundfile.read(path)[0][:, channels]
        seconds += len(samples) / RATE_HZ
        for front, outputs in {
            "one microphone": samples.T[:1],
            "offline separation": separated(samples),
        }.items():
            for name, recognise in recognisers.items():
                finals = [best_result(recognise, outputs, said) for said in strings]
                results.setdefault(f"{front} + {name}", []).append((strings, finals))
    for system, recordings in results.items():
        scores = score(recordings, seconds)
        print(f"{system}: digit error {scores.digit_error_pct}, strings {scores.string_error_pct}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
