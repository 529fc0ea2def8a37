"""What a tree is made of: records, nodes, statistics, and the way down."""
