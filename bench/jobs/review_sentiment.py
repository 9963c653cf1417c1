"""Mean sentiment of review texts by star rating, from a global word list."""

import json
import string

SCORES = {
    "good": 1,
    "great": 2,
    "love": 3,
    "excellent": 3,
    "bad": -2,
    "poor": -1,
    "awful": -3,
    "broken": -2,
}
NEGATIONS = {"not", "never", "no"}
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def score_sentiment(text):
    score = 0
    negated = False
    for word in text.lower().translate(NO_PUNCTUATION).split():
        value = SCORES.get(word, 0)
        score += -value if negated else value
        negated = word in NEGATIONS
    return score


def mapper(_, line):
    try:
        review = json.loads(line)
        yield review["stars"], score_sentiment(review["text"])
    except Exception:
        yield -1, 0


def reducer(stars, scores):
    total, count = 0, 0
    for score in scores:
        total += score
        count += 1
    yield stars, total / count
