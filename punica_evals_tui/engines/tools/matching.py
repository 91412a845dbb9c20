"""Pairing expected tool calls with the calls that were made.

`fits[e]` holds the positions of the calls that fit expectation `e`. A pairing maps a call's position to its
expectation's.
"""

from collections import deque


def best_pairing(fits: list[set[int]]) -> dict[int, int]:
    """As many pairs as possible, in any order: a maximum bipartite matching."""
    pairing: dict[int, int] = {}
    for expectation in range(len(fits)):
        _add(expectation, fits, pairing)
    return pairing


def _add(new: int, fits: list[set[int]], pairing: dict[int, int]) -> None:
    """Give the expectation a call, moving paired ones to other calls where that frees one."""
    wanted_by: dict[int, int] = {}
    held: dict[int, int] = {}
    waiting = deque([new])
    while waiting:
        expectation = waiting.popleft()
        for call in sorted(fits[expectation] - wanted_by.keys()):
            wanted_by[call] = expectation
            if call not in pairing:
                while (taker := wanted_by[call]) != new:
                    pairing[call], call = taker, held[taker]
                pairing[call] = new
                return
            held[pairing[call]] = call
            waiting.append(pairing[call])


def ordered_pairing(fits: list[set[int]], calls: int) -> dict[int, int]:
    """As many pairs as possible that keep the order of both lists: a longest common subsequence."""
    most = [[0] * (calls + 1) for _ in range(len(fits) + 1)]
    for expectation in reversed(range(len(fits))):
        row, below = most[expectation], most[expectation + 1]
        for call in reversed(range(calls)):
            row[call] = below[call + 1] + 1 if call in fits[expectation] else max(below[call], row[call + 1])
    pairing, expectation, call = {}, 0, 0
    while expectation < len(fits) and call < calls:
        if call in fits[expectation]:
            pairing[call] = expectation
            expectation, call = expectation + 1, call + 1
        elif most[expectation + 1][call] > most[expectation][call + 1]:
            expectation += 1
        else:
            call += 1
    return pairing
