"""Jobs that take many fits: choosing a rank, and consensus."""
