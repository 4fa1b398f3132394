"""Things for simulated talkers to say, drawn from a corpus and varied.

Real digit strings are few, and their order is not random. So most are rebuilt from their words.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import scipy.signal
import soxr

from rtarray.acoustic.vocabulary import NUMBER_WORDS, WORDS
from rtarray.errors import InputError
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.alignment import AlignedWord, Phone
from rtarray.lab.data.corpus import QUICK_CORPUS, Utterance, active_level
from rtarray.lab.simulate.diphones import DiphoneSet, diphone_sets

Token = tuple[Utterance, int]  # one word of an utterance
HOMOPHONES = {"o": "oh", "owe": "oh", "too": "two", "won": "one", "ate": "eight"}
SHORTEST_TOKEN_S = (0.2, 0.13)  # for most words, and for "oh"; shorter ones are mumbled
DIPHONE_SHARE = 0.2
QUICK_WEIGHT = 0.1
HESITANT_SHARE = 0.2
MUFFLED_SHARE = 0.15
LONE_EACH = 8  # the most sayings of a word by one speaker that add to their corpus's weight
FADE = np.linspace(0, 1, 80, dtype=np.float32)


def pick[Item](items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def retimed(words: list[AlignedWord], scale: float, shift_s: float) -> list[AlignedWord]:
    return [
        AlignedWord(
            w.text, [Phone(p.name, [t * scale + shift_s for t in p.edges_s]) for p in w.phones]
        )
        for w in words
    ]


def excerpt(utterance: Utterance, first: int, end: int, margin_s: float) -> Utterance:
    """The words from `first` up to `end`, with up to `margin_s` of the pauses around them."""
    words, samples = utterance.words, utterance.samples
    start_s = max(words[first].start_s - margin_s, words[first - 1].end_s if first else 0)
    end_s = min(words[end - 1].end_s + margin_s, words[end].start_s if end < len(words) else np.inf)
    cut = samples[int(start_s * RATE_HZ) : int(end_s * RATE_HZ)].copy()
    fade = FADE[: len(cut)]
    cut[: len(fade)] *= fade
    cut[len(cut) - len(fade) :] *= fade[::-1]
    return Utterance(cut, retimed(words[first:end], 1, -start_s), utterance.speaker)


def joined(parts: list[Utterance], gaps_s: np.ndarray) -> Utterance:
    """Each part after its gap."""
    pieces, words, length = [], [], 0
    for part, gap in zip(parts, (gaps_s * RATE_HZ).astype(int), strict=True):
        pieces += [np.zeros(gap, np.float32), part.samples]
        words += retimed(part.words, 1, (length + gap) / RATE_HZ)
        length += gap + len(part.samples)
    return Utterance(np.concatenate(pieces), words, parts[0].speaker)


def varied(utterance: Utterance, rng: np.random.Generator) -> Utterance:
    """Another voice and another channel: a change of speed, of colour and of level."""
    speed = np.exp(rng.normal(0.01, 0.08)) if rng.random() < 0.92 else rng.uniform(1.15, 1.35)
    samples = soxr.resample(utterance.samples, RATE_HZ * speed, RATE_HZ, "LQ")
    colour = rng.uniform(-0.3, 0.3, 4)
    samples = scipy.signal.lfilter([1, *colour[:2]], [1, *colour[2:]], samples)
    if rng.random() < MUFFLED_SHARE:
        band_hz = rng.uniform(50, 400), rng.uniform(2500, 7500)
        muffle = scipy.signal.butter(rng.integers(1, 4), band_hz, "band", fs=RATE_HZ, output="sos")
        samples = scipy.signal.sosfilt(muffle, samples)
    samples = samples.astype(np.float32)
    samples *= 10 ** (rng.normal(0, 2) / 20) / active_level(samples)
    return Utterance(samples, retimed(utterance.words, 1 / speed, 0), utterance.speaker)


class Pool[Item]:
    """Items by corpus. A corpus counts by a root of its size, so that the small are heard."""

    def __init__(self, root: float, most: int) -> None:
        self._groups: dict[str, list[Item]] = defaultdict(list)
        self._sizes, self._root, self._most = defaultdict[str, float](float), root, most

    def __bool__(self) -> bool:
        return bool(self._groups)

    def add(self, corpus: str, item: Item, counts: bool = True) -> None:
        self._groups[corpus].append(item)
        self._sizes[corpus] += counts * (QUICK_WEIGHT if corpus == QUICK_CORPUS else 1)

    def draw(self, rng: np.random.Generator) -> Item:
        groups = list(self._groups.values())
        odds = np.minimum(list(self._sizes.values()), self._most) ** (1 / self._root)
        return pick(groups[rng.choice(len(groups), p=odds / odds.sum())], rng)


class UtteranceSampler:
    def __init__(self, utterances: list[Utterance], joins_diphones: bool = True) -> None:
        self._strings, self._prose = Pool[Utterance](2, 200), Pool[Utterance](1.5, 5000)
        self._brief, self._numbers = Pool[Utterance](2, 600), Pool[Utterance](2, 600)
        self._words = Pool[Utterance](1.5, 1200)
        self._own_number_words: dict[str, list[Token]] = defaultdict(list)
        self._tokens = {word: Pool[Token](2, 300) for word in WORDS}
        self._lone = {word: Pool[Token](2, 600) for word in WORDS}
        self._own_tokens: dict[str, list[Token]] = defaultdict(list)
        sayings = Counter[tuple[str, str]]()
        for utterance in utterances:
            count, digits, corpus = len(utterance.words), utterance.digits, utterance.corpus
            numbers = [i for i, word in enumerate(utterance.words) if word.text in NUMBER_WORDS]
            if count > 1 and digits == count:
                self._strings.add(corpus, utterance)
            elif digits < count <= 4 * len(numbers):
                self._numbers.add(corpus, utterance)
                self._own_number_words[utterance.speaker] += [(utterance, i) for i in numbers]
            elif count > 1:
                self._prose.add(corpus, utterance)
            if count < 7 and not numbers:
                self._brief.add(corpus, utterance)
                if count == 1:
                    self._words.add(corpus, utterance)
            for index, word in enumerate(utterance.words):
                name = HOMOPHONES.get(word.text, word.text)
                if name in WORDS and word.end_s - word.start_s > SHORTEST_TOKEN_S[name == "oh"]:
                    self._tokens[name].add(corpus, (utterance, index))
                    if count > 1:
                        self._own_tokens[utterance.speaker].append((utterance, index))
                    else:
                        sayings[utterance.speaker, name] += 1
                        counts = sayings[utterance.speaker, name] <= LONE_EACH
                        self._lone[name].add(corpus, (utterance, index), counts)
        self._diphones = Pool[tuple[DiphoneSet, list[str]]](1, 60)
        for voice in (
            diphone_sets([u for u in utterances if len(u.words) > 1]) if joins_diphones else []
        ):
            if len(known := list(filter(voice.knows, WORDS))) > 3:
                self._diphones.add(voice.speaker.rpartition("/")[0], (voice, known))
        missing = [word for word in WORDS if not self._tokens[word]]
        if missing or not self._strings or not self._brief:
            lack = f"the word {missing[0]}" if missing else "digit strings or short phrases"
            raise InputError(f"the speech lacks {lack}; add some, real or from `rtarray voices`")

    def prose(self, rng: np.random.Generator) -> Utterance:
        return _trimmed((self._prose or self._brief).draw(rng))

    def answer(self, rng: np.random.Generator) -> Utterance:
        """What someone says next to a machine that wants a number."""
        draw = rng.random()
        if draw < 0.14:
            return _trimmed(self._brief.draw(rng))
        said = self._number(rng) if draw < 0.56 and self._numbers else self._string(rng)
        return _hesitating(said, rng) if rng.random() < HESITANT_SHARE else said

    def _number(self, rng: np.random.Generator) -> Utterance:
        """With other words than digits: as it was said, or from its speaker's own number words."""
        said, draw = self._numbers.draw(rng), rng.random()
        own = self._own_number_words[said.speaker]
        if len(own) < 10 or draw < 0.45:
            return _trimmed(said)
        if draw > 0.75:
            return _spliced([pick(own, rng) for _ in range(rng.integers(1, 5))], rng)
        is_number = [word.text in NUMBER_WORDS for word in said.words]
        return excerpt(said, is_number.index(True), len(said.words), 0.3)

    def _string(self, rng: np.random.Generator) -> Utterance:
        if self._diphones and rng.random() < DIPHONE_SHARE:
            voice, known = self._diphones.draw(rng)
            sizes = rng.integers(1, 5, rng.integers(1, 4))
            groups = [voice.say([pick(known, rng) for _ in range(size)], rng) for size in sizes]
            return joined(groups, rng.exponential(0.15, len(groups)))
        draw = rng.random()
        if draw < 0.85:
            string = self._strings.draw(rng)
            own = self._own_tokens[string.speaker]
            if draw < 0.45 or len(own) < 4:
                return _trimmed(string)
            return _spliced([pick(own, rng) for _ in range(rng.integers(2, 10))], rng)
        return _spliced([self._token(rng) for _ in range(rng.integers(2, 7))], rng)

    def keying(self, rng: np.random.Generator) -> Utterance:
        """Mostly digits, for models that know nothing else."""
        draw = rng.random()
        if draw < 0.9:
            return self._string(rng) if draw < 0.77 else _digit(self._token(rng), 0.4)
        return _trimmed(self._brief.draw(rng)) if draw < 0.98 else self.prose(rng)

    def single(self, rng: np.random.Generator) -> Utterance:
        """One digit or other word, with the background that it came with."""
        draw, word = rng.random(), pick(WORDS, rng)
        if draw < 0.42:
            said = _trimmed((self._words or self._brief).draw(rng))
        elif draw < 0.88 and self._lone[word]:
            said = _digit(self._lone[word].draw(rng), 0.5)
        elif draw < 0.92 and self._diphones:
            voice, known = self._diphones.draw(rng)
            said = voice.say([pick(known, rng)], rng)
        else:
            said = _digit(self._tokens[word].draw(rng), 0.4)
        return self._with_background(said, rng) if rng.random() < 0.5 else said

    def lone_digit(self, rng: np.random.Generator) -> Utterance:
        word = pick(WORDS, rng)
        return _digit((self._lone[word] or self._tokens[word]).draw(rng), 0.2)

    def _with_background(self, said: Utterance, rng: np.random.Generator) -> Utterance:
        """With the breaths, clicks and hum from before or after someone else's lone word."""
        said = joined([said], rng.uniform(0, 0.3, 1))
        samples = np.pad(said.samples, (0, int(rng.uniform(0, 0.3) * RATE_HZ)))
        other = self._brief.draw(rng)
        start, end = (int(s * RATE_HZ) for s in (other.words[0].start_s, other.words[-1].end_s))
        background = np.concatenate(
            [other.samples[: max(0, start - 800)], other.samples[end + 1600 :]]
        )
        background = np.resize(background, len(samples))
        gain = 10 ** rng.uniform(0, 0.7)
        if rng.random() < 0.4:
            gain = 10 ** (-rng.uniform(10, 28) / 20) / active_level(background)
        samples += np.float32(gain) * background
        return Utterance(samples, said.words, said.speaker)

    def _token(self, rng: np.random.Generator) -> Token:
        """Every word is as likely as any other, whatever the corpus holds."""
        return self._tokens[pick(WORDS, rng)].draw(rng)


def _trimmed(utterance: Utterance) -> Utterance:
    return excerpt(utterance, 0, len(utterance.words), 0.3)


def _hesitating(said: Utterance, rng: np.random.Generator) -> Utterance:
    """With its longest inner pause drawn out."""
    pauses_s = [after.start_s - before.end_s for before, after in pairwise(said.words)]
    if not pauses_s or max(pauses_s) < 0.03:
        return said
    at = 1 + pauses_s.index(max(pauses_s))
    parts = [excerpt(said, 0, at, 0.06), excerpt(said, at, len(said.words), 0.06)]
    return joined(parts, np.array([0, rng.uniform(0.2, 0.8)]))


def _digit(token: Token, margin_s: float) -> Utterance:
    utterance, index = token
    cut = excerpt(utterance, index, index + 1, margin_s)
    cut.words[0].text = HOMOPHONES.get(cut.words[0].text, cut.words[0].text)
    return cut


def _spliced(tokens: list[Token], rng: np.random.Generator) -> Utterance:
    parts = [_digit(token, rng.uniform(0, 0.06)) for token in tokens]
    return joined(parts, rng.exponential(0.15, len(parts)) * (rng.random(len(parts)) < 0.35))
