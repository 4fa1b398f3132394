"""Make the models' two files that never change. Stored models depend on the first.

    python tools/make_vocabulary.py model.safetensors tokenizer.json

Those are of openai/whisper-tiny.en. The lexicon is each word's first entry in PocketSphinx's.
"""

import re
import sys
from pathlib import Path

import numpy as np
from pocketsphinx import get_model_path

from rtarray.lab.train.whisper import vocabulary_arrays

MODELS = Path(__file__).parent.parent / "rtarray/models"
np.savez(MODELS / "vocabulary.npz", **vocabulary_arrays(*map(Path, sys.argv[1:])))
entries = Path(get_model_path("en-us/cmudict-en-us.dict")).read_bytes()
lines = b"".join(re.findall(rb"(?m)^[a-z']+ .*\n", entries))
np.savez_compressed(MODELS / "lexicon.npz", lines=np.frombuffer(lines, np.uint8))
