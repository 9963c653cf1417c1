"""A JSON summary of the verified reviews of each product."""

import json
from collections import Counter


def mapper(_, line):
    review = json.loads(line)
    if review["user"]["verified"]:
        yield (
            review["product"],
            {"stars": review["stars"], "helpful": review.get("helpful", 0), "tags": review["tags"]},
        )


def reducer(product, reviews):
    stars = []
    helpful = 0
    tags = Counter()
    for review in reviews:
        stars.append(review["stars"])
        helpful += review["helpful"]
        tags.update(review["tags"])
    summary = {
        "reviews": len(stars),
        "average": round(sum(stars) / len(stars), 2),
        "helpful": helpful,
        "tags": [tag for tag, _ in tags.most_common(3)],
    }
    yield product, json.dumps(summary, sort_keys=True)
