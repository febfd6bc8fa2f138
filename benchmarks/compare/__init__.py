"""fastnmf beside its peers, in one run."""
