"""Networks: heads, the papers' architectures, and a fast one for small images."""
