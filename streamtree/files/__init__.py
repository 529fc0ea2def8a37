"""Files as sources of records, as sinks, and as a store of snapshots."""
