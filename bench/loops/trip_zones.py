"""Taxi trips by their zones of origin and destination, with a ray-casting test for each polygon."""

import math


def build_polygon(center_lat, center_lon, vertex_count=20):
    vertices = []
    for index in range(vertex_count):
        angle = 2 * math.pi * index / vertex_count
        radius = 0.05 + 0.012 * math.sin(5 * angle)
        vertices.append(
            (center_lon + radius * math.cos(angle), center_lat + radius * math.sin(angle))
        )
    return vertices


ZONES = {
    f"zone-{row}{column}": build_polygon(40.65 + 0.1 * row, -74.05 + 0.1 * column)
    for row in range(3)
    for column in range(3)
}


def is_inside(x, y, polygon):
    inside = False
    x1, y1 = polygon[-1]
    for x2, y2 in polygon:
        if (y1 > y) != (y2 > y) and x < (x2 - x1) * (y - y1) / (y2 - y1) + x1:
            inside = not inside
        x1, y1 = x2, y2
    return inside


def find_zone(lat, lon):
    for name, polygon in ZONES.items():
        if is_inside(lon, lat, polygon):
            return name
    return "outside"


def mapper(_, line):
    lat1, lon1, lat2, lon2 = map(float, line.split(",")[1:5])
    yield f"{find_zone(lat1, lon1)} {find_zone(lat2, lon2)}", 1


def reducer(route, counts):
    yield route, sum(counts)
