"""Tables, words, figures and HTML."""
