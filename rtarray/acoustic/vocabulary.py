"""The words of numbers. The emission scorers know the digits, WORDS, and the second pass all."""

SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen""".split()
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
SCALES = {"hundred": 100, "thousand": 1000}
REPEATS = {"double": 2, "triple": 3, "treble": 3}

WORDS = (*SMALL[:10], "oh")
DIGIT_OF = dict(zip(WORDS, "01234567890", strict=True))
NUMBER_WORDS = frozenset([*WORDS, *SMALL, *TENS, *SCALES, *REPEATS])
