"""Read a cluster's nodes from inventory files in many formats, and merge the files by node name."""
