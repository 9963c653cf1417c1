"""Monte Carlo simulation of a queue with several servers. A line is `seed,servers,utilization`."""

import math

CUSTOMER_COUNT = 500


class LinearCongruentialGenerator:
    def __init__(self, seed):
        self.state = seed

    def draw_uniform(self):
        self.state = (1103515245 * self.state + 12345) % 2**31
        return self.state / 2**31

    def draw_exponential(self, rate):
        return -math.log(1.0 - self.draw_uniform()) / rate


def simulate_mean_wait(seed, server_count, utilization):
    generator = LinearCongruentialGenerator(seed)
    free_times = [0.0] * server_count
    clock = total_wait = 0.0
    for _ in range(CUSTOMER_COUNT):
        clock += generator.draw_exponential(utilization * server_count)
        server = free_times.index(min(free_times))
        start = max(clock, free_times[server])
        total_wait += start - clock
        free_times[server] = start + generator.draw_exponential(1.0)
    return total_wait / CUSTOMER_COUNT


def mapper(_, line):
    seed, server_count, utilization = line.split(",")
    mean_wait = simulate_mean_wait(int(seed), int(server_count), float(utilization))
    yield f"{server_count} {utilization}", mean_wait


def reducer(scenario, waits):
    waits = sorted(waits)
    yield scenario, f"{waits[len(waits) // 2]:.4f} {waits[-1]:.4f}"
