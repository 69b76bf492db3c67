"""The sections of scripts/bench. Each module but `frame` defines `run(bench)`."""
