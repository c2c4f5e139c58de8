"""The strip of a recording's calls, in the explorer and in a report."""
