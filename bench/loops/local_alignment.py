"""Histogram of the Smith-Waterman scores of DNA reads against an adapter sequence."""

ADAPTER = "AGATCGGAAGAGCACACGTCTGAACTCCAGTCA"
MATCH, MISMATCH, GAP = 2, -1, -2


def compute_alignment_score(read, reference):
    scores = [[0] * (len(reference) + 1) for _ in range(len(read) + 1)]
    best_score = 0
    for i in range(1, len(read) + 1):
        for j in range(1, len(reference) + 1):
            diagonal = scores[i - 1][j - 1] + (
                MATCH if read[i - 1] == reference[j - 1] else MISMATCH
            )
            scores[i][j] = max(0, diagonal, scores[i - 1][j] + GAP, scores[i][j - 1] + GAP)
            if scores[i][j] > best_score:
                best_score = scores[i][j]
    return best_score


def mapper(_, read):
    yield compute_alignment_score(read, ADAPTER), 1


def reducer(score, counts):
    yield score, sum(counts)
