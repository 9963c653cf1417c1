"""The typical jobs of bench/jobs, against a `multiprocessing` pool with the same functions."""

from functools import partial

from bench.case import Case, Command, Engine, RunContext
from bench.engines import BENCH, build_job_commands
from bench.inputs import Input, job_inputs
from bench.inputs.reference import DOCS, TEXT, WEBLOG

# A second input is a lookup table, whose path the job gets as the param `table`.
# Jobs that emit many pairs per line get a smaller input.
INPUTS: dict[str, list[Input]] = {
    "anagrams": [TEXT.with_size(25)],
    "bigrams": [TEXT.with_size(25)],
    "chinese_bigrams": [job_inputs.CHINESE.with_size(25)],
    "clean_sales": [job_inputs.SALES],
    "common_friends": [job_inputs.FRIENDS.with_size(10)],
    "customer_orders": [job_inputs.SHOP],
    "error_pages": [WEBLOG.with_size(50)],
    "genre_ratings": [job_inputs.RATINGS, job_inputs.MOVIES],
    "hourly_traffic": [WEBLOG.with_size(50)],
    "kmeans_step": [job_inputs.TRIPS],
    "movie_genres": [job_inputs.MOVIES.with_size(50)],
    "pagerank_step": [job_inputs.LINKS],
    "rating_stats": [job_inputs.RATINGS],
    "review_sentiment": [job_inputs.REVIEWS],
    "review_summary": [job_inputs.REVIEWS],
    "russian_words": [job_inputs.RUSSIAN],
    "store_revenue": [job_inputs.SALES],
    "tf_idf": [DOCS.with_size(25)],
    "top_words": [TEXT.with_size(50)],
    "trip_distances": [job_inputs.TRIPS],
    "user_history": [job_inputs.RATINGS],
    "word_lengths": [TEXT.with_size(50)],
}


def build_commands(name: str, context: RunContext) -> dict[Engine, Command]:
    return build_job_commands(
        BENCH / "jobs" / f"{name}.py", context, *(f"table={table}" for table in context.inputs[1:])
    )


CASES = [
    Case(name, "jobs", inputs, partial(build_commands, name)) for name, inputs in INPUTS.items()
]
