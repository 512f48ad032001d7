"""Speed and memory beside the peers. Run `python -m benches` in the project's folder."""
