"""The equivalent of mrjob's word-frequency example, as a script for either engine."""

import re

from mrjob.job import MRJob

WORD = re.compile(r"[\w']+")


class WordFrequency(MRJob):
    def mapper(self, _, line):
        for word in WORD.findall(line):
            yield word.lower(), 1

    def combiner(self, word, counts):
        yield word, sum(counts)

    reducer = combiner


if __name__ == "__main__":
    WordFrequency.run()
