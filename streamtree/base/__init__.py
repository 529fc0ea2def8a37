"""What every layer shares: limits, contracts, locations, checksummed blocks, escaping."""
