"""From a call to a fit: options, starts, stages and stopping."""
