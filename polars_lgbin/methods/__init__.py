"""The methods of a `Binner`, by their job."""
