"""Taking rows in and out, and restructuring the nodes whose bound they break."""
