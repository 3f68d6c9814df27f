from hypothesis import given
from hypothesis import strategies as st

from xenvdiff.diff.align import align

SEQUENCES = st.lists(st.integers(0, 4), max_size=40)


@given(SEQUENCES, SEQUENCES)
def test_stretches_cover_both_sides_in_order(a, b):
    stretches = list(align(a, b))
    assert [i for _, in_a, _ in stretches for i in in_a] == list(range(len(a)))
    assert [j for _, _, in_b in stretches for j in in_b] == list(range(len(b)))
    for equal, in_a, in_b in stretches:
        assert not equal or [a[i] for i in in_a] == [b[j] for j in in_b]


def test_a_loop_with_a_replaced_block_in_every_step_stays_in_step():
    before, after = list(range(20)), list(range(20, 40))
    a, b = [*before, 99, *after] * 300, [*before, *range(50, 59), *after] * 300
    unequal = [(len(in_a), len(in_b)) for equal, in_a, in_b in align(a, b) if not equal]
    assert unequal == [(1, 9)] * 300
