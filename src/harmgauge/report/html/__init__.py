"""Reports as one self-contained HTML file. htpy escapes every string that goes into them."""
