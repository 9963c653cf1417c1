"""The change between consecutive readings of each sensor. The reducer streams sorted values.

mrfast run examples/secondary_sort.py examples/data/readings.csv
"""

import mrfast


class Changes(mrfast.Job):
    sort_values = True

    def mapper(self, offset, line):
        sensor, second, reading = line.split(",")
        yield sensor, (int(second), float(reading))

    def reducer(self, sensor, readings):
        _, previous = next(readings)
        for second, reading in readings:
            yield sensor, (second, reading - previous)
            previous = reading
