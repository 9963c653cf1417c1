"""The largest area of the convex hulls of GPS tracks, by the hull's number of vertices."""


def compute_cross_product(origin, a, b):
    return (a[0] - origin[0]) * (b[1] - origin[1]) - (a[1] - origin[1]) * (b[0] - origin[0])


def build_chain(points):
    chain = []
    for point in points:
        while len(chain) >= 2 and compute_cross_product(chain[-2], chain[-1], point) <= 0:
            chain.pop()
        chain.append(point)
    return chain[:-1]


def compute_area(polygon):
    area = 0.0
    for i in range(len(polygon)):
        x1, y1 = polygon[i]
        x2, y2 = polygon[(i + 1) % len(polygon)]
        area += x1 * y2 - x2 * y1
    return abs(area) / 2


def mapper(_, line):
    points = []
    for pair in line.split():
        x, y = pair.split(",")
        points.append((float(x), float(y)))
    points.sort()
    hull = build_chain(points) + build_chain(reversed(points))
    yield len(hull), compute_area(hull)


def reducer(vertex_count, areas):
    yield vertex_count, round(max(areas), 2)
