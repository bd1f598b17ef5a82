"""Find the model that --model names, read its config.json, and list its files on the Hugging Face Hub or a mirror."""
