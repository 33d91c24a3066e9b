"""A text's embedding and terms, and the prior over them."""
