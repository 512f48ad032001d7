"""The typed functions behind `Expr.lgbin`."""
