"""What a file or a running graph says of how an image was made."""
