"""k-means as a loop: each iteration's centres are the next iteration's params.

python examples/kmeans.py examples/data/points.csv
"""

import sys

import mrfast

MAX_ITERATIONS = 50


class Iteration(mrfast.Job):
    input_format = "csv"

    def mapper_init(self):
        self.centres = mrfast.task().params["centres"]

    def mapper(self, offset, row):
        x, y = float(row["x"]), float(row["y"])
        distances = [(x - a) ** 2 + (y - b) ** 2 for a, b in self.centres]
        yield distances.index(min(distances)), (x, y, 1)

    def combiner(self, centre, sums):
        yield centre, tuple(sum(column) for column in zip(*sums, strict=True))

    reducer = combiner


def run_kmeans(path, centres):
    for _ in range(MAX_ITERATIONS):
        new_centres = list(centres)
        for centre, (x, y, count) in mrfast.run(Iteration, path, params={"centres": centres}):
            new_centres[centre] = x / count, y / count
        if new_centres == centres:
            break
        centres = new_centres
    return centres


if __name__ == "__main__":
    for x, y in run_kmeans(sys.argv[1], [(0.0, 0.0), (1.0, 1.0)]):
        print(f"{x:.2f}\t{y:.2f}")
