"""The private settings that tests turn, so that a few rows take the routes of millions.

No other test names anything private, so moving code changes only this file.
"""

KNOBS = {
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
