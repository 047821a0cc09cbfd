import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kg.closure import closure

NODES = "abcdef"
nodes = st.sampled_from(NODES)


@given(st.sets(st.tuples(nodes, nodes)), st.sets(nodes))
def test_the_closure_is_what_powers_of_the_adjacency_matrix_reach(edges, start):
    steps = np.array([[a == b or (a, b) in edges for b in NODES] for a in NODES], int)
    walks = np.isin(list(NODES), list(start)) @ np.linalg.matrix_power(steps, len(NODES))
    expected = {node for node, count in zip(NODES, walks, strict=True) if count}
    assert closure(start, lambda node: [b for a, b in edges if a == node]) == expected
