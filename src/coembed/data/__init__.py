"""From files and frames to indexed arrays."""
