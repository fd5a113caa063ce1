"""Other libraries as implementations, each at its fastest. `requirements.txt` pins them."""
