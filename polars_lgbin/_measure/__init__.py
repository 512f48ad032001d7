"""Add up the rows in each bin, in one pass. `measure`, `merge` and every report start here.

- `measure`: checks the arguments and runs the pass.
- `probe`: what the pass does with each batch, and how its sums become `Totals`.
- `terms`: what each row adds, and what lies outside the bins.
- `exact_sums`: sums that do not depend on the order of the rows.
"""
