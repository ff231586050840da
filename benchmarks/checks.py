"""What the model checks add to a default mean-field fit, in CPU time on one core."""

import time
from statistics import median

import bayesbar as bb
from bayesbar.support.resources import limit_to_one_thread

SIZES = [(30, 500), (100, 5000), (500, 10_000), (1000, 5000), (300, 500_000)]
REPEATS = 3


def time_fit(data, checks):
    start = time.process_time()
    bb.fit_mean_field(data, 0.75, checks=checks, seed=1, progress=False)
    return time.process_time() - start


def main():
    for n_nodes, n_steps in SIZES:
        data = bb.simulate(bb.MeanField(n_nodes, 0.25, 0.5, 0.5, 0.75), n_steps, seed=1)
        with limit_to_one_thread():
            time_fit(data, True)  # compiles
            pairs = [(time_fit(data, False), time_fit(data, True)) for _ in range(REPEATS)]
        without, checked = (median(times) for times in zip(*pairs, strict=True))
        print(
            f"N = {n_nodes}, T = {n_steps:,}: {without:.2f} s, with checks {checked / without:.2f} times that"
        )


if __name__ == "__main__":
    main()
