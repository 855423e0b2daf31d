"""What a matrix of verdicts, row relative to column, says about the order of its tasks."""

import itertools
from typing import Any

import networkx as nx


def structure(verdicts: list[list[str]]) -> dict[str, Any]:
    """The attributes of `Order` that follow from the verdicts."""
    tasks = range(len(verdicts))
    graph = nx.DiGraph()
    graph.add_nodes_from(tasks)
    graph.add_edges_from(
        (i, j) for i, j in itertools.permutations(tasks, 2) if verdicts[i][j] == "reduces"
    )
    classes = sorted(map(sorted, nx.strongly_connected_components(graph)))
    covers = nx.transitive_reduction(nx.condensation(graph, [*map(set, classes)]))

    def never(rows: list[int], columns: list[int]) -> bool:
        return all(verdicts[i][j] == "does-not-reduce" for i in rows for j in columns)

    return {
        "classes": classes,
        "edges": [
            {"lower": lower, "upper": upper, "strict": never(classes[upper], classes[lower])}
            for lower, upper in sorted(covers.edges)
        ],
        "incomparable": [
            [i, j]
            for i, j in itertools.combinations(tasks, 2)
            if never([i], [j]) and never([j], [i])
        ],
        "undecided": [[i, j] for i in tasks for j in tasks if verdicts[i][j] == "undecided"],
        "violations": [
            [i, j, k]
            for i, j in graph.edges
            for k in graph.successors(j)
            if k != i and never([i], [k])
        ],
    }


def levels(classes: int, edges: list[dict[str, Any]]) -> list[list[int]]:
    """The classes by the length of the longest chain below them."""
    graph = nx.DiGraph()
    graph.add_nodes_from(range(classes))
    graph.add_edges_from((edge["lower"], edge["upper"]) for edge in edges)
    return [sorted(level) for level in nx.topological_generations(graph)]
