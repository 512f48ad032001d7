"""The private settings that tests turn, so that a few rows take the routes of millions.

No other test names anything private, so moving code changes only this file.
"""

KERNELS_MODULE = "polars_lgbin._core.kernels"
KNOBS = {
    "kernels": f"{KERNELS_MODULE}.use_kernels",
    "most_short_rows": "polars_lgbin._fit.numbers.MOST_SHORT_ROWS",
    "memory_budget": "polars_lgbin._core.batches.MEMORY_BUDGET",
    "streamed_block_rows": "polars_lgbin._core.batches.BLOCK_ROWS",
    "gathered_rows_each": "polars_lgbin._streaming.passes._ROWS_EACH",
    "gathered_rows_in_all": "polars_lgbin._streaming.passes._ROWS_IN_ALL",
    "measured_batch_rows": "polars_lgbin._measure.measure._BATCH_ROWS",
}


def turn(monkeypatch, **settings):
    for name, value in settings.items():
        monkeypatch.setattr(KNOBS[name], value)


def turned(**settings):
    """The lines of a script that turn these knobs for its whole process."""
    lines = (f"{KNOBS[name]} = {value}\n" for name, value in settings.items())
    return "import polars_lgbin\n" + "".join(lines)


def by_both_routes(monkeypatch, work):
    """The results of `work` without the kernels, and with them."""
    results = []
    for compiled in (False, True):
        turn(monkeypatch, kernels=compiled)
        results.append(work())
    return results
