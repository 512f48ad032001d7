"""Time contenders in turns, and show the results as Markdown rows."""

import json
import os
import subprocess
import sys
from time import perf_counter

ROUNDS = range(2, 100)
SECONDS_EACH = 0.5


def race(seconds=SECONDS_EACH, **contenders):
    """Each one's best time in ms. They take turns, so a noisy spell hits them all."""
    times = {name: [] for name in contenders}
    for turn in range(ROUNDS.stop):
        for name, contender in contenders.items():
            if turn <= ROUNDS.start or sum(times[name][1:]) < seconds:
                if turn > 1 and min(times[name]) > 4 * SECONDS_EACH and name != "ours":
                    continue
                start = perf_counter()
                contender()
                times[name].append(perf_counter() - start)
    return {name: 1000 * min(taken) for name, taken in times.items()}


def ms(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ratio(value, target=None):
    """Bold where it misses the target."""
    text = f"{value:.0f}x" if value >= 20 else f"{value:.1f}x" if value >= 1.5 else f"{value:.2f}x"
    return f"**{text}**" if target and value < target else text


def limit(value, most, unit="x", digits=0):
    text = f"{value:.2f}x" if unit == "x" else f"{value:,.{digits}f}{unit}"
    return f"**{text}**" if value > most else text


def duel(work, ours, peer_name, peer, target=None):
    """A row for the columns in `DUEL`."""
    times = race(ours=ours, peer=peer)
    wanted = "" if target is None else ratio(target)
    speed = ratio(times["peer"] / times["ours"], target)
    return work, ms(times["ours"]), peer_name, ms(times["peer"]), speed, wanted


DUEL = ("Work", "ms", "Peer", "Peer's ms", "Our speed", "Target")


def in_new_process(module, *arguments, **variables):
    """What `python -m module` prints, read as JSON."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))
