"""Lightning, the Hugging Face Trainer and ONNX. Each module imports its own library."""
