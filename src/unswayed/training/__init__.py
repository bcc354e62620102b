"""One trainer for heads, fine-tuning and training from scratch."""
