"""The words that rtarray publishes."""

WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "oh")
DIGIT_OF = dict(zip(WORDS, "01234567890", strict=True))
