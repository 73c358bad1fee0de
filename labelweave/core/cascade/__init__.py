"""The three-way cascade: membership, selection, and IFTWLE."""
