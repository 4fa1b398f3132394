"""What synthetic voices say: numbers as people say them, and the words that pass for numbers."""

import numpy as np

from rtarray.acoustic.vocabulary import SMALL, TENS, WORDS

OPENINGS = """my code is, the number is, it's, please call, room, floor, floor, floor, floor, level,
extension, take me to, the pin is, okay, enter, go to level, try, that's, order number, yes it is,
dial, apartment, no, yes, um, uh, gate, platform, table, number, door, flat, i want floor,
my number is, call, code, to floor, it is, locker, bay, channel, aisle, so, and, hi, unit"""
CLOSINGS = "please, please, please, thanks, i think, thank you, okay, enter, done, that's all"
ORDINALS = """first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
thirteenth fifteenth twentieth""".split()
CORRECTIONS = "no, sorry, i mean, no wait, oops, or was it, no no, actually, make that, wait"
QUANTITIES = """years ago, days later, of them, minutes, o'clock, percent, dollars, people,
miles away, times, more, men, weeks, and a half, or so, hours"""
NEAR_MISSES = """i have to go, is this for me, we ate late, who won, me too, oh no, oh i see, to be
fair, for sure, wait for it, they won again, it's fine, are you free, that is mine, not tonight, he
feels sick, good heavens, a hero, want to, before long, anyone there, no one came, go on, you too,
which floor, top floor, ground floor, this one, that one, not now, oh well, who is it for, where to,
oh dear, one moment, hold on, never mind, good morning, excuse me, open the door, close the door, go
back, start again, i don't know, thank you, what is it, not sure, come on, say that again, let me
see, hang on, all right, no thanks, yes please, going up, going down, how do i, is it on, too late,
for you, it won't work, call the desk, main menu, try again"""
LONE_WORDS = """no no no nope yes yes yeah so go go now none nice night mine line fine sign time
wine floor floor more door your or poor fort force forward before tree free me see he we do you who
true through shoe new hate late weight gate date hey eat it sex sick sticks fix sit heaven even
several sever hive drive fire life live hi bye why when what once won't want run done fun on then
tent tend pen plenty dirty thirsty shelf elven hero zebra okay hmm um uh ah huh oops wow sorry stop
cancel help back next repeat clear delete correct wrong lobby basement roof open close up down left
right off start pause exit menu please thanks again double triple point trouble hundreds confirm
continue finish maybe sure never louder quieter faster slower home garage kitchen office reception
parking alarm lock unlock light lights play skip undo print receipt card cash coffee water ticket
later today hello goodbye ready town top cup odd low snow slow dawn less guess"""
FOREIGN = {
    "es": "hola, gracias, por favor, buenos dias, uno dos tres, cuatro, cinco, ocho, siete, nueve",
    "fr-fr": "bonjour, merci, oui, non, deux, trois, quatre, cinq, au revoir, d'accord, pardon",
    "de": "nein danke, ja bitte, hallo, eins zwei drei, vier, sieben, acht, guten tag, genau",
    "it": "ciao, grazie, buongiorno, prego, due, quattro, sette, otto, va bene, scusi",
}


def _one_of(choices: str, rng: np.random.Generator) -> str:
    return " ".join(str(rng.choice(choices.split(","))).split())


def _digits(count: int, rng: np.random.Generator) -> list[str]:
    """In an order that nothing can be learnt from, but for more repeats and "oh" than by chance."""
    words: list[str] = []
    for _ in range(count):
        draw = rng.random()
        fresh = "oh" if draw > 0.9 else str(rng.choice(WORDS))
        words.append(words[-1] if words and draw < 0.17 else fresh)
    return words


def _below_hundred(rng: np.random.Generator) -> str:
    draw = rng.random()
    if draw < 0.38:
        return str(rng.choice(SMALL[10:]))
    return str(rng.choice(TENS)) + (f" {rng.choice(SMALL[1:10])}" if draw > 0.68 else "")


def _cardinal(rng: np.random.Generator) -> str:
    def unit() -> str:
        return str(rng.choice(SMALL[1:10]))

    lead = rng.choice([unit(), "a", _below_hundred(rng)], p=[0.75, 0.1, 0.15])
    scale = rng.choice(["hundred", "thousand", f"thousand {unit()} hundred"], p=[0.55, 0.33, 0.12])
    rest = rng.choice([unit(), _below_hundred(rng)])
    return f"{lead} {scale} {rng.choice(['', f'and {rest}', rest], p=[0.4, 0.4, 0.2])}".strip()


def _group(rng: np.random.Generator) -> str:
    """What is said in one breath."""
    draw = rng.random()
    if draw < 0.4:
        return " ".join(_digits(int(rng.integers(1, 5)), rng))
    if draw < 0.66:
        words = _digits(int(rng.integers(1, 4)), rng)
        words.insert(rng.integers(len(words)), str(rng.choice(["double", "double", "triple"])))
        return " ".join(words)
    if draw < 0.9:
        pair = _below_hundred(rng)
        other = rng.choice(["", _below_hundred(rng), f"oh {rng.choice(SMALL[1:10])}"])
        return f"{rng.choice(['', rng.choice(SMALL[1:10])], p=[0.75, 0.25])} {pair} {other}".strip()
    return _cardinal(rng)


def number(rng: np.random.Generator) -> str:
    draw = rng.random()
    if draw < 0.15:
        return _below_hundred(rng)
    if draw < 0.25:
        return _cardinal(rng)
    if draw < 0.4:
        return " ".join(_digits(int(rng.integers(3, 9)), rng))
    groups = [_group(rng) for _ in range(rng.choice([1, 2, 3], p=[0.5, 0.37, 0.13]))]
    if len(groups) > 1 and rng.random() < 0.35:
        groups.insert(1, str(rng.choice(["um", "uh"])))
    return str(rng.choice([", ", ", ", " "])).join(groups)


def script(rng: np.random.Generator) -> tuple[str, str]:
    """What one utterance says, with its punctuation, and espeak-ng's name for its language."""
    short = str(rng.choice([rng.choice(SMALL[1:10]), _below_hundred(rng), _group(rng)]))
    language = str(rng.choice(list(FOREIGN)))
    odds = {
        number(rng): 40,
        str(rng.choice(WORDS)): 4,
        f"{_one_of(OPENINGS, rng)} {short}": 12,
        f"{rng.choice(['floor', 'four'])} {rng.choice(SMALL[:13])}": 3,
        f"{rng.choice(['', _one_of(OPENINGS, rng)])} {short} {_one_of(CLOSINGS, rng)}": 5,
        f"{rng.choice(['', 'the'])} {rng.choice(ORDINALS)} {rng.choice(['', 'floor', 'one'])}": 3,
        f"{short} point {rng.choice(WORDS)}": 2,
        f"{short}, {_one_of(CORRECTIONS, rng)}, {_group(rng)}": 3,
        f"{short} {_one_of(QUANTITIES, rng)}": 3,
        _one_of(NEAR_MISSES, rng): 9,
        ", ".join(rng.choice(LONE_WORDS.split(), rng.choice([1, 1, 1, 2]))): 15,
        (foreign := _one_of(FOREIGN[language], rng)): 2,
    }
    text = str(rng.choice(list(odds), p=np.array(list(odds.values())) / sum(odds.values())))
    if text != foreign:
        language = "en-us" if rng.random() < 0.82 else "en-gb"
    return " ".join(text.split()) + str(rng.choice(list("...?,!"))), language
